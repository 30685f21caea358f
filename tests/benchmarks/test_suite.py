"""The bundled lists of intents, and how a case finds its check."""

import csv
from collections import Counter
from functools import cache
from importlib import import_module

from p2p.benchmarks.suite import REFERENCES, SUITES, reference
from p2p.envs.catalog import Env
from p2p.reward_templates.goal import Refusal
from p2p.reward_templates.reader import read

robot = cache(lambda env_id: Env(env_id).describe())


def rows(suite):
    with SUITES[suite].open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def refused(row):
    try:
        read(row["instruction"], robot(row["env_id"]))
    except Refusal:
        return True
    return False


def test_each_row_has_a_check_of_its_own_in_the_module_of_its_category():
    checks = [reference(row["env_id"], row["instruction"]) for row in rows("full")]
    assert Counter(checks) == Counter(REFERENCES)
    for row, check in zip(rows("full"), checks, strict=True):
        module = import_module(f"p2p.benchmarks.suite.{row['category']}")
        assert check in vars(module).values()


def test_the_suite_spans_robots_simulators_and_difficulties():
    robots = {row["env_id"] for row in rows("full")}
    isaac = {env_id for env_id in robots if env_id.startswith("Isaac")}
    assert len(rows("full")) >= 40 and len(robots - isaac) >= 8 and isaac
    assert {row["difficulty"] for row in rows("full")} == {"easy", "medium", "hard", "very hard"}


def test_a_quarter_of_the_suite_lies_outside_the_built_in_vocabulary():
    outside = [row for row in rows("full") if not row["env_id"].startswith("Isaac") and refused(row)]
    assert len(outside) >= len(rows("full")) / 4


def test_quick_is_made_of_easy_and_medium_rows_of_the_full_suite():
    assert rows("quick") == [row for row in rows("full") if row in rows("quick")]
    assert {row["difficulty"] for row in rows("quick")} == {"easy", "medium"}


def test_a_check_is_found_whatever_the_case_and_spacing_but_only_for_its_own_robot_and_words():
    assert reference(" hopper", "stand  STILL. ") is reference("Hopper-v5", "Stand still") is not None
    assert reference("Walker2d-v5", "Stand still") is None
    assert reference("Hopper-v5", "Stand still, then hop") is None
