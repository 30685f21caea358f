"""Criteria edited by hand, beside corrections and other edits. Nothing here trains."""

import json

import pytest

import p2p
from p2p.judges.criteria import Criteria
from p2p.store import events as ev
from tests.loop.conftest import history_of, once


@pytest.fixture
def reviewed(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    return p2p.run("run forward at 1 m/s", env="HalfCheetah-v5", model="builtin", review=True)


def changed(criteria, name, **fields):
    listed = [c.model_copy(update=fields) if c.name == name else c for c in criteria.criteria]
    return criteria.model_copy(update={"criteria": listed})


def edit(summary, name, **fields):
    return p2p.edit_criteria(summary.id, changed(history_of(summary).criteria, name, **fields))


def criterion(summary, name):
    return next(c for c in history_of(summary).criteria.criteria if c.name == name)


def read_corrections(summary):
    return p2p.resume(summary.id, on_event=once(ev.Proposed, lambda id: p2p.cancel(id, wait=False)))


def test_a_loosened_bound_changes_what_is_claimed_and_overrides_the_correction_that_set_it(reviewed):
    p2p.steer(reviewed.id, "about 0.5 m/s")
    read_corrections(reviewed)
    asked = criterion(reviewed, "speed")
    assert edit(reviewed, "speed", at_most=0.55).corrections[0].state != "overridden"
    summary = edit(reviewed, "speed", at_most=2.0)
    assert summary.corrections[0].state == "overridden"
    assert all(
        f"{asked.at_least:g} to 2 m/s" in text
        for text in (criterion(summary, "speed").sentence, summary.reading)
    )


@pytest.mark.parametrize(("text", "state"), [("about 0.5 m/s", "overridden"), ("then stop", "unmeasured")])
def test_an_edit_goes_over_a_correction_that_was_sent_before_it(reviewed, text, state):
    p2p.steer(reviewed.id, text)
    edit(reviewed, "speed", at_least=2.0, at_most=3.0)
    summary = read_corrections(reviewed)
    assert (criterion(summary, "speed").goal(), summary.corrections[0].state) == ("2 to 3", state)
    assert "2 to 3 m/s" in summary.reading


def test_an_edit_of_a_window_leaves_the_bounds_to_the_correction_that_waits(reviewed):
    p2p.steer(reviewed.id, "about 0.5 m/s")
    edit(reviewed, "speed", start=3.0)
    speed = criterion(read_corrections(reviewed), "speed")
    assert speed.at_most < 0.6 and speed.start == 3


def test_a_correction_goes_over_an_earlier_edit_only_where_it_speaks(reviewed):
    edit(reviewed, "speed", at_most=3.0, weight=7.0)
    p2p.steer(reviewed.id, "about 0.5 m/s")
    speed = criterion(read_corrections(reviewed), "speed")
    assert speed.at_most < 0.6 and speed.weight == 7


def test_an_edit_of_an_older_version_keeps_what_came_since_or_is_refused(reviewed):
    opened = history_of(reviewed).criteria
    edit(reviewed, "speed", at_most=2.0)
    with pytest.raises(p2p.InputError, match="version 2"):
        p2p.edit_criteria(reviewed.id, changed(opened, "speed", at_most=1.5), version=1)
    p2p.edit_criteria(reviewed.id, changed(opened, "stays_up", weight=9.0), version=1)
    assert (criterion(reviewed, "speed").at_most, criterion(reviewed, "stays_up").weight) == (2, 9)


def test_a_correction_with_two_meanings_is_refused_before_it_is_stored():
    summary = p2p.run("turn left, then jump", env="Ant-v5", model="builtin", review=True)
    for text in ("then walk back", "twice"):
        with pytest.raises(p2p.InputError, match=r"two meanings|more than one step"):
            p2p.steer(summary.id, text)
    assert len(p2p.steer(summary.id, "then walk backward").corrections) == 1


def test_a_longer_episode_is_judged_to_its_end(reviewed, tmp_path):
    [file] = p2p.export(reviewed.id, format="criteria", out=tmp_path / "criteria.json")
    exported = json.loads(file.read_text())
    longer = p2p.edit_criteria(reviewed.id, Criteria(**exported | {"seconds": 20}))
    assert {c.window(20)[1] for c in history_of(longer).criteria.criteria} == {20}
    assert "10 s" not in longer.reading

    half = [c | {"end": 10} for c in exported["criteria"]]
    with pytest.raises(p2p.InputError, match="past 10 s"):
        p2p.edit_criteria(reviewed.id, Criteria(**exported | {"seconds": 20, "criteria": half}))
