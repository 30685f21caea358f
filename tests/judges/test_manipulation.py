"""What passes for picking up and putting down, on real physics."""

import numpy as np
import pytest
from pytest import approx

from p2p.envs.catalog import Env
from p2p.envs.rollout import roll_out
from p2p.envs.state import State
from p2p.judges.code_judge import CodeJudge
from p2p.judges.criteria import Criteria
from p2p.judges.measures import manipulation
from p2p.reward_templates import terms
from p2p.reward_templates.memory import Memory
from p2p.reward_templates.reader import read
from tests.mjcf.scenes import ARM, HAND, described, planned

PICK, PUT = "pick up the cube", "put the cube on the target"
CUBE, OPEN, SHUT = slice(8, 11), 1.0, -1.0


def failed(intent, trajectory, scene=ARM):
    """The criteria that its first episode misses."""
    criteria = Criteria(**read(intent, described(scene)).composition.criteria())
    return {m.name for m in CodeJudge(criteria).judge(trajectory).measured if m.scores[0] < 1}


def played(act, poke=lambda sim, step: None, seed=0, scene=ARM):
    """`poke` may change the physics' state before any step."""
    sim, steps = Env.named(scene).open(1), iter(range(1000))

    def policy(observation, fields):
        poke(sim, step := next(steps))
        return np.array([act(step)], float)

    return roll_out(sim, policy, [seed], 7.0)


def after_plan(plan, change):
    """The first grasp of the plan again, with `change(step, action)` in place of each action."""
    actions = plan.trajectory.episode(0).action[1:]
    return played(lambda step: change(step, actions[step]), seed=plan.trajectory.seeds[0])


def test_a_real_pick_and_a_real_placing_pass_their_own_criteria_and_not_each_others():
    picked, placed = planned("cube").trajectory, planned("cube", "target", True).trajectory
    assert not failed(PICK, picked) and not failed(PUT, placed)
    assert {"raised", "holds"} <= failed(PICK, placed) and {"arrives", "let_go"} <= failed(PUT, picked)


def test_a_thrown_cube_is_not_picked_up_however_high_it_is():
    def throw(sim, step):
        if step == 160:  # it is in the air from 3.2 s to past the judged end
            sim.batch.qpos[0, CUBE], sim.batch.qvel[0, CUBE] = (0.6, 0, 0.02), (0, 0, 7.5)

    missed = failed(PICK, played(lambda step: np.zeros(7), throw))
    assert {"holds", "not_thrown"} <= missed and "raised" not in missed


def test_a_cube_that_lies_on_the_fingers_is_not_picked_up_though_it_is_raised_still_and_touched():
    def lay(sim, step):
        if not step:  # the wrist turns the fingers level, as two rails
            sim.batch.qpos[0, :8] = (0, 0, 0, -np.pi / 2, 0, 0, 0.01, 0.01)
            sim.batch.ctrl[0, :6], sim.batch.qpos[0, 8:15] = (
                sim.batch.qpos[0, :6],
                (0.497, 0, 0.4105, 1, 0, 0, 0),
            )

    trajectory = played(lambda step: [0] * 6 + [-0.5], lay)
    assert trajectory.episode(0).window(1).touching("fingertips", on="cube").all()
    assert failed(PICK, trajectory) == {"holds"}


def test_a_cube_that_rests_against_the_fingers_on_the_floor_is_neither_picked_up_nor_grasped():
    plan = planned("cube")
    closes = int((plan.trajectory.episode(0).action[1:, 6] < 0).argmax())

    def nudge(step, action):  # with the fingers open, one pushes it along
        return action if step < closes else [0, 0.04, 0, 0, 0, 0, OPEN]

    trajectory = after_plan(plan, nudge)
    assert trajectory.episode(0).window(3.5, 4.5).touching("cube", on="fingertips").mean() > 0.5
    assert {"holds", "raised"} <= failed(PICK, trajectory) and "grips" in failed("grasp the cube", trajectory)


def test_a_gripped_cube_that_is_pinned_on_something_is_not_held():
    plan = planned("cube", "drawer")
    lands = (plan.trajectory.episode(0).force("cube", on="drawer") > 1).argmax()

    def press(step, action):
        return action if step < lands else [0, 0, 0, 0, 0, 0, SHUT]

    ep = after_plan(plan, press).episode(0).window(6)
    assert manipulation.gripped(ep, "cube") == 1 and manipulation.raised(ep, "cube", "min") > 0.1
    assert (
        manipulation.held(ep, "cube") == 0 and manipulation.contact_force(ep, "cube", "drawer", "min") > 0.3
    )


def test_a_cube_in_the_floor_is_neither_held_nor_set_down():
    for plan, measure in (
        (planned("cube"), manipulation.held),
        (planned("cube", "target", True), manipulation.set_down),
    ):
        ep = plan.trajectory.episode(0).window(6)
        sunk = type(ep)(ep.robot, ep.arrays | {"part_clearance": 0 * ep.part_clearance - 0.015})
        assert (measure(ep, "cube"), measure(sunk, "cube")) == (1, 0)


def test_a_cube_that_slides_to_the_target_is_not_put_there():
    def slide(sim, step):
        sim.batch.qvel[0, 8:10] = 3 * (sim.batch.mocap_pos[0, 0, :2] - sim.batch.qpos[0, 8:10]) * (step < 200)

    assert failed(PUT, played(lambda step: np.zeros(7), slide)) == {"carries"}


def test_a_turn_in_the_hand_has_a_sign_counts_past_half_a_turn_and_ends_with_a_drop():
    def spin(sim, step):
        sim.batch.qvel[0, -3:] = (0, 0, -8.0 * (step < 150))
        sim.batch.qpos[0, -7] += 0.3 * (step == 250)

    ep = played(lambda step: np.zeros(9), spin, scene=HAND).episode(0)
    w, *_, z = ep.quat("cube").T
    true = np.degrees(np.unwrap(2 * np.arctan2(z, w)))[200]
    assert true < -200 and manipulation.object_turn(ep.window(0, 4), "cube") == approx(true, abs=2)
    assert (
        manipulation.dropped(ep.window(0, 4.9), "cube") == 0
        and manipulation.dropped(ep.window(5.5), "cube") == 1
    )
    mem = Memory(1)
    for frame in range(201):
        spun = terms.spun(
            State(ep.robot, 1, lambda name, at=frame: ep.arrays[name][at : at + 1].copy()), mem, "cube"
        )
    assert spun.rad2deg().item() == approx(true, abs=2)


@pytest.mark.parametrize(("part", "name"), [("drawer_handle", "drawer"), ("door_knob", "door")])
def test_what_is_pulled_by_its_handle_opens(part, name):
    trajectory = planned(part, 0.75).trajectory
    ep = trajectory.episode(0)
    assert manipulation.opening(ep.window(0, 0.1), name) == approx(0, abs=0.01)
    assert manipulation.opening(ep.window(6), name) == approx(0.75, abs=0.1)
    assert not failed(f"open the {name}", trajectory)
