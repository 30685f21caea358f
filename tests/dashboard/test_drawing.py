"""Diffs, curves and the lineage tree."""

import re
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from p2p.dashboard.filters import code_changes
from p2p.dashboard.routes.iterations import MOST_POINTS, spread
from p2p.dashboard.routes.session_page import lay_out

SOURCES = st.lists(st.sampled_from(["x = 1", "y = '<b>'", "", "# a & b", '"""', "    pass"]), min_size=1).map(
    lambda lines: "\n".join(lines) + "\n"
)


def text_of(line):
    return unescape(re.sub(r"</?span[^>]*>", "", str(line.html)))


@given(SOURCES, SOURCES)
def test_a_diff_and_the_old_source_give_the_new_one(before, after):
    old, rebuilt = iter(before.splitlines()), []
    for line in code_changes(before, after):
        if line.kind == "skipped":
            rebuilt += [next(old) for _ in range(int(line.html.split()[0]))]
            continue
        assert "<b>" not in line.html
        if line.kind != "added":
            assert next(old) == text_of(line)
        if line.kind != "removed":
            rebuilt.append(text_of(line))
            assert line.number == len(rebuilt)
    assert rebuilt + list(old) == after.splitlines()


def test_a_band_spans_the_seeds_that_trained_that_far():
    curve = spread(0, [[(100, 1.0), (200, 2.0), (300, 7.0)], [(100, 3.0), (200, 6.0)]])
    assert (curve.steps, curve.mean) == ([100, 200, 300], [2, 4, 7])
    assert (curve.low, curve.high) == ([1, 2, 7], [3, 6, 7])


def test_a_long_run_is_averaged_down():
    curve = spread(0, [[(step, 2.0 * step) for step in range(1, 10_001)]])
    assert len(curve.steps) == MOST_POINTS
    assert curve.mean == pytest.approx([2 * step for step in curve.steps], abs=1)


def test_curves_skip_broken_lines_and_steps_that_were_trained_again(client, made_up):
    session = made_up(0.5)
    file = session.trial_folder("1.1") / "metrics.jsonl"
    lines = file.read_text().splitlines()
    path = f"/api/sessions/{session.id}/iterations/1/curves"
    before = client.get(path).json()
    lost = re.sub(r'"episode_return":[^,]*', '"episode_return":1e9', lines[4])
    file.write_text("\n".join([*lines[:4], lost, lines[5][:40], "[]", *lines[3:]]))
    assert client.get(path).json() == before
    assert [group["trials"] for group in before["groups"]] == [["1.1", "1.2"], ["1.3", "1.4"]]


@given(st.lists(st.integers(0, 100), min_size=1, max_size=40), st.data())
def test_no_two_iterations_or_branches_of_the_tree_overlap(picks, data):
    parents = {number: pick % number or None for number, pick in enumerate(picks, 1)}
    best = data.draw(st.sampled_from(list(parents)))
    nodes = lay_out(parents, best)
    assert {node.number: node.parent and node.parent.number for node in nodes} == parents
    assert len({(node.column, node.row) for node in nodes}) == len(parents)
    assert all(node.row == 0 for node in nodes if node.leads_to_best or node.number == best)
    passed_by = {}
    for node in (node for node in nodes if node.parent):
        assert node.column == node.parent.column + 1 and node.row >= node.parent.row
        for row in range(node.parent.row, node.row + 1):
            assert passed_by.setdefault((node.column, row), node.parent) is node.parent
