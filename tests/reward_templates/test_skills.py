import os
import re
from pathlib import Path

import pytest
import torch

from p2p.envs.catalog import Env
from p2p.envs.conditions import Conditions
from p2p.envs.rollout import do_nothing, roll_out
from p2p.judges.code_judge import CodeJudge
from p2p.judges.criteria import Criteria
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.goal import Refusal
from p2p.reward_templates.memory import Memory
from p2p.reward_templates.reader import correct, examples, nearest, read
from p2p.reward_templates.reward_file import write_reward
from p2p.reward_templates.skill import library
from tests.mjcf.models import write_dog
from tests.mjcf.scenes import ARM, HAND
from tests.reward_templates.test_composer import ACTIONS, assert_usable, plan_of, robot, state

TIPTOE = re.search(
    "```python\n(.*?)```", Path(__file__).parents[2].joinpath("docs/skills.md").read_text(), re.S
)[1]


@pytest.mark.parametrize("name", sorted(library().keys() - {"imitate"}))  # which needs a clip
def test_each_example_gives_a_reward_that_runs_and_criteria_that_idling_fails(name):
    skill = library()[name]
    accepting = {text: each for each in (*ACTIONS, HAND, ARM) for text in examples(skill, robot(each))}
    assert accepting.keys() == set(skill.examples) and skill.passed_on
    for text, each in accepting.items():
        assert_usable(each, plan_of(each, text))
    each = accepting[skill.examples[0]]
    plan = plan_of(each, skill.examples[0])
    criteria = Criteria(**plan.criteria())
    idle = roll_out(
        Env.named(each).under(plan.conditions(Conditions())).open(1),
        do_nothing(robot(each)),
        [0],
        plan.seconds,
    )
    assert criteria.idle_passes or not CodeJudge(criteria).judge(idle).passed


@pytest.mark.parametrize(
    ("text", "name"), [("a flip with a twist over a box", "flip"), ("gallop up the hill", "bound")]
)
def test_the_nearest_skills_include_the_one_that_is_named(text, name):
    assert name in [skill.name for skill in nearest(text)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("P2P_SKILLS", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_person_s_own_skill_is_read_combined_and_corrected_like_any_other(folder, saved):
    (folder / "tiptoe.py").write_bytes(saved(TIPTOE))
    plan = plan_of("Hopper", "Stand on tiptoes for 2 s. Lift the heels off the floor.")
    assert plan.reading == "stand on tiptoe (3 s)"
    reward, s = Reward(write_reward(plan)), state("Hopper")
    paid = reward.terms(s, Memory(2))[reward.term_names.index("tall")]
    assert torch.allclose(paid, 2 / (1 + ((s.height() - reward.params["aim"]) / 0.05) ** 2))
    assert_usable("Hopper", plan_of("Hopper", "tiptoe smoothly, then jump"))
    higher = correct(plan.goal, robot("Hopper"), "10 cm higher", {}).composition
    assert Reward(write_reward(higher)).params["aim"] > reward.params["aim"] + 0.05


def test_an_edit_to_a_skill_counts_at_once(folder):
    (file := folder / "tiptoe.py").write_text(TIPTOE)
    before = write_reward(plan_of("Hopper", "tiptoe"))
    file.write_text(TIPTOE.replace("aim, 0.05", "aim, 0.07"))
    os.utime(file, (1, 1))
    assert write_reward(plan_of("Hopper", "tiptoe")) == before.replace("0.05", "0.07")


def test_a_file_that_changes_under_a_loaded_skill_does_not_change_its_terms(folder):
    (file := folder / "tiptoe.py").write_text(TIPTOE)
    library()
    loaded = file.stat()
    file.write_text("# moved down\n" + TIPTOE.replace("aim, 0.05", "aim, 0.07"))
    os.utime(file, ns=(loaded.st_atime_ns, loaded.st_mtime_ns))
    assert "0.05" in plan_of("Hopper", "tiptoe").recipes[0].terms["tall"][1]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def broken(:", "does not load: SyntaxError"),
        ("x = 1", "no function under @skill"),
        (TIPTOE.replace("r.lasts(", "r.last_for("), "last_for"),
        (TIPTOE.replace('r.doing.append("stand on tiptoe")', ""), "`doing`"),
    ],
    ids=["syntax", "empty", "raises", "silent"],
)
def test_a_skill_that_is_wrong_is_refused_with_the_cause(folder, source, cause):
    (folder / "tiptoe.py").write_text(source)
    with pytest.raises(Refusal, match=cause):
        read("tiptoe", robot("Hopper"))


def test_no_skill_forbids_standing_on_feet_that_are_geoms(tmp_path):
    dog = Env.named(str(write_dog(tmp_path))).describe()
    assert {dog.part(foot).kind for foot in dog.feet} == {"geom"}
    forbidden = {
        (text, criterion.name): criterion.args["parts"]
        for skill in library().values()
        for text in examples(skill, dog)[:1]
        for criterion in Criteria(**read(text, dog).composition.criteria()).measured
        if criterion.measure == "touching" and criterion.at_most is not None
    }
    assert forbidden and [key for key, parts in forbidden.items() if {*dog.feet} <= {*parts}] == []
