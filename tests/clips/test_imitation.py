from dataclasses import replace

import numpy as np
import pytest
import torch

import p2p
from p2p.envs.state import State
from p2p.envs.trajectory import Episode, Trajectory
from p2p.errors import InputError
from p2p.judges.code_judge import CodeJudge
from p2p.judges.criteria import Criteria
from p2p.reward_templates import terms
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.goal import Refusal
from p2p.reward_templates.reader import correct, read
from p2p.reward_templates.reward_file import routes, write_reward
from p2p.training.posing import pose_sketch
from tests.clips.conftest import with_clip
from tests.clips.people import SPEED, bvh


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walk")
    (folder / "walk.bvh").write_text(bvh(seconds=3.0))
    return with_clip("Humanoid-v5", folder / "walk.bvh", folder)


def performed(env, words):
    """Just as the sketch for those words has it, and then held."""
    composition = read(words, env.describe()).composition
    sketch = Reward(write_reward(composition, route=routes(composition)[0])).sketch
    ep = pose_sketch(env, sketch, 12.0).trajectory.episode(0)
    return Episode(ep.robot, {name: a.take(range(800), axis=0, mode="clip") for name, a in ep.arrays.items()})


def missed(env, words, ep):
    ep = Episode(ep.robot, ep.arrays | {"time": np.arange(len(ep)) * ep.dt})
    criteria = Criteria(**read(words, env.describe()).composition.criteria())
    return {m.name for m in CodeJudge(criteria).judge(Trajectory.of(ep)).measured if not m.met}


@pytest.mark.parametrize("words", ["imitate the clip", "like this, but slower", "loop it", "twice as fast"])
def test_the_clip_as_its_sketch_plays_it_meets_its_criteria(env, words):
    assert not missed(env, words, performed(env, words))


def test_likenesses_of_the_clip_fail(env):
    ep = performed(env, "imitate")

    def but(**arrays):
        return missed(env, "imitate", Episode(ep.robot, ep.arrays | arrays))

    about = ep.part_pos - ep.com_pos[:, None]
    gliding = about[100:250].mean(0) + ep.com_pos[:, None]
    assert "moves" in but(part_pos=gliding)
    drooping = ep.part_pos.copy()
    drooping[:, ep.robot.index("left_lower_arm"), 2] -= 0.4
    assert but(part_pos=drooping) == {"every_part"}
    on_the_spot = ep.com_pos * [0, 0, 1]
    assert but(com_pos=on_the_spot, part_pos=about + on_the_spot[:, None]) == {"path"}
    assert but(contact=ep.contact | ep.contact.any(0)) == {"contacts"}  # it shuffles
    assert {"speed", "moves"} <= missed(env, "like this, but slower", ep)
    assert "path" in missed(env, "loop it", ep)


def test_words_change_the_speed_and_the_length(env):
    robot = env.describe()

    def playing(reading):
        [keyframe] = reading.composition.recipes[0].sketch.keyframes(1.0)
        return keyframe["clip"], keyframe.get("loop", False)

    assert playing(read("at half speed, and loop it", robot)) == (0.5, True)
    assert playing(correct(read("walk like this", robot).goal, robot, "20% faster", {"speed": 1})) == (
        1.2,
        False,
    )
    assert read("do this 3 times", robot).composition.seconds == pytest.approx(
        robot.clip.lead_in[1] + 3 * robot.clip.seconds[1], abs=0.01
    )
    for words, cause in (("run forward", "leave --motion out"), ("do this backwards", "backwards")):
        with pytest.raises(Refusal, match=cause):
            read(words, robot)
    with pytest.raises(Refusal, match="--motion FILE"):
        read("like this", replace(robot, clip=None))


def test_the_help_of_a_biped_draws_it_along_the_clip(env):
    state = State(env.describe(), 3, lambda name: torch.tensor([0.0, 1.5, 50.0]))
    once, looped = (terms.clip_velocity(state, 1.0, 0.5, loop) for loop in (False, True))
    assert not once[0].any() and torch.allclose(looped[1:], torch.tensor([0.5 * SPEED, 0]), atol=0.15)


def test_a_clip_that_cannot_be_used_starts_no_session(saved):
    before, walk = len(p2p.sessions()), saved(bvh(), "walk.bvh")
    for arguments, cause in (
        ({"motion": walk}, r"The clip walk\.bvh is of a person"),
        ({"motion": walk, "motion_window": "ten"}, "as 10:20"),
        ({"motion_fps": 60, "intent": "hop"}, "Give one with --motion"),
    ):
        with pytest.raises(InputError, match=cause):
            p2p.run(env="Hopper-v5", model="builtin", **arguments)
    with (huge := saved("x", "huge.bvh")).open("wb") as file:
        file.truncate(60_000_000)
    with pytest.raises(InputError, match="over the limit of 50 MB"):
        p2p.run(env="Hopper-v5", model="builtin", motion=huge)
    assert len(p2p.sessions()) == before
