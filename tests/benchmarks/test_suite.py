"""The bundled lists of intents, and how a case finds its check."""

import csv
import shutil
from collections import Counter
from functools import cache
from importlib import import_module

from p2p.benchmarks.suite import REFERENCES, SUITES, reference
from p2p.benchmarks.sweep.intents import IntentFilters, reference_of, select_intents
from p2p.envs.catalog import Env
from p2p.reward_templates.goal import Refusal
from p2p.reward_templates.reader import read

robot = cache(lambda env_id: Env.named(env_id).describe())


def rows(suite):
    with SUITES[suite].open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def intents(suite):
    return select_intents(suite, IntentFilters())


def refused(intent):
    try:
        read(intent.instruction, robot(intent.env_id))
    except Refusal:
        return True
    return False


def test_each_row_has_a_check_of_its_own_in_the_module_of_its_category():
    checks = [reference_of(intent) for intent in intents("full")]
    checks += [reference(row["env_id"], row["instruction"], row["p2p_options"]) for row in rows("robots")]
    assert Counter(checks) == Counter(REFERENCES)
    for row, check in zip(rows("full") + rows("robots"), checks, strict=True):
        module = import_module(f"p2p.benchmarks.suite.{row['category']}")
        assert check in vars(module).values()


def test_the_suite_spans_robots_simulators_and_difficulties():
    robots = {row["env_id"] for row in rows("full")}
    isaac = {env_id for env_id in robots if env_id.startswith("Isaac")}
    assert len(rows("full")) >= 40 and len(robots - isaac) >= 8 and isaac
    assert {row["difficulty"] for row in rows("full")} == {"easy", "medium", "hard", "very hard"}


def test_a_quarter_of_the_suite_lies_outside_the_built_in_vocabulary():
    # A row with a clip is refused only here, where the robot has none.
    outside = [it for it in intents("full") if not (it.env_id.startswith("Isaac") or it.clip) and refused(it)]
    assert len(outside) >= len(rows("full")) / 4


def test_quick_is_made_of_easy_and_medium_rows_of_the_full_suite():
    quick = [row | {"p2p_options": ""} for row in rows("quick")]
    assert quick == [row for row in rows("full") if row in quick]
    assert {row["difficulty"] for row in rows("quick")} == {"easy", "medium"}


def test_a_check_is_found_whatever_the_case_and_spacing_but_only_for_its_own_robot_and_words():
    assert reference(" hopper", "stand  STILL. ") is reference("Hopper-v5", "Stand still") is not None
    assert reference("Walker2d-v5", "Stand still") is None
    assert reference("Hopper-v5", "Stand still, then hop") is None


def test_a_check_needs_its_own_options_and_the_bundled_files_themselves(tmp_path):
    assert reference("Ant-v5", "Cross rough terrain", "--terrain stairs") is None
    assert reference("Ant-v5", "Follow velocity commands", "--deployable") is None
    copy = shutil.copytree(SUITES["full"].parent, tmp_path / "suite") / "suite.csv"
    unchecked = {(it.robot, it.options) for it in intents(copy) if not it.has_reference}
    assert unchecked == {("suite/quadruped.urdf", ""), ("HalfCheetah-v5", "--motion rear_up.npz")}
