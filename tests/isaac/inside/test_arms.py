"""In Isaac Lab's interpreter: NVIDIA's Franka tasks, on the stand-in."""

import numpy as np
import pytest
import torch

from p2p.envs import hands
from p2p.envs.isaac import assets, worker  # noqa: F401 - worker redirects the assets
from p2p.envs.isaac.describe import describe
from p2p.envs.isaac.render import IsaacRenderer, Pinhole
from p2p.envs.isaac.simulator import IsaacSimulator
from p2p.envs.rollout import do_nothing, roll_out
from p2p.envs.shot import Shot, camera_path
from tests.isaac.inside.test_tasks import idle, state

LIFT, DRAWER, SHAPES = "Isaac-Lift-Franka", "Isaac-Open-Drawer-Franka", np.arange(8)
BALL, LONG_CAPSULE = 4, 6


@pytest.fixture(scope="module", autouse=True)
def fetched(tmp_path_factory):
    """The tasks are described here, without the warm-up that a job needs."""
    assets.use(tmp_path_factory.mktemp("assets"), fetching=True)


@pytest.fixture(scope="module")
def lift():
    small = {"events.conditional_reset.params.buffer_size_per_group": 2}  # both are sized for a GPU
    info = describe(LIFT, small | {"sim.physics.collision_cfg.rigid_contact_max": 4000})
    return info, IsaacSimulator(info, len(SHAPES), seed=0, stock=False)


def place(sim, where, fingers=0.04):
    """The arm at home, and the object at rest."""
    qpos = sim.read("qpos")
    qpos[:, :9] = [*(joint.home for joint in sim.robot.joints[:7]), fingers, fingers]
    qpos[:, 9:16] = where
    sim.start_from(SHAPES, qpos, 0 * sim.read("qvel"))


def test_the_lift_task_has_full_gravity_and_each_env_its_own_shape(lift):
    _, sim = lift
    place(sim, (-0.6, 0.4, 1, 1, 0, 0, 0))
    # Half of each height in the task's list of shapes.
    below = [0.025, 0.025, 0.025, 0.025, 0.02, 0.075, 0.125, 0.11]
    np.testing.assert_allclose(1 - state(sim).clearance("object"), below, atol=1e-3)
    sim.step(idle(sim))
    np.testing.assert_allclose(state(sim).vel("object")[:, 2], -9.81 * sim.robot.dt, rtol=0.02)


def test_films_side_by_side_each_show_their_own_episodes_shape(lift):
    info, sim = lift
    trajectory = roll_out(sim, do_nothing(sim.robot), SHAPES, sim.robot.dt)
    trajectory.arrays["qpos"][..., 9:16] = -0.6, 0.4, 0.6, 1, 0, 0, 0
    trajectory.arrays["part_pos"][..., sim.robot.index("object")[0], :] = -0.6, 0.4, 0.6
    # This arm reaches toward -x, so the usual camera stands on that side too.
    assert Pinhole(camera_path(trajectory.episode(0), Shot()), 0, (160, 120)).axes[2, 0] > 0
    shot = Shot("side", size=(160, 120), focus="object")
    episodes = [trajectory.episode(shape) for shape in (BALL, LONG_CAPSULE)]
    films = [IsaacRenderer(info, ep, shot) for ep in episodes]
    for ep, film, tall in zip(episodes, films, (False, True), strict=True):
        with_object = film.draw(0).astype(int)
        ep.arrays["qpos"][0, 9] = 50
        changed = np.abs(with_object - film.draw(0)).sum(2) > 10
        lens = Pinhole(camera_path(ep, shot), 0, shot.size)
        centre, above = (
            changed[int(y), int(x)] for x, y in lens.pixels([(-0.6, 0.4, 0.6), (-0.6, 0.4, 0.7)])
        )
        assert (centre, above) == (True, tall)
    assert films[0]._view() is films[1]._view()


def test_an_object_on_the_table_rests_and_one_between_the_fingers_is_held(lift):
    _, sim = lift
    place(sim, (-0.6, 0.4, 0.281, 1, 0, 0, 0))
    for _ in range(6):
        sim.step(idle(sim))
    s, weight = state(sim), 9.81 * sim.task.scene["object"].data.body_mass.torch[0, 0]
    assert hands.resting(s, "object")[0] and not (s.touching("object")[0] or hands.gripped(s, "object")[0])
    np.testing.assert_allclose(s.force_vector("object", on="table")[0], [0, 0, weight], atol=0.1 * weight)

    [hand] = hands.hands_of(sim.robot)
    place(sim, (*hand.centre, *sim.robot.part(hand.palm).quat), fingers=0.025)
    closing = idle(sim)
    closing[:, 7:] = -1
    for _ in range(8):
        sim.step(closing)
    s = state(sim)
    assert hands.held(s, "object")[0] and s.touching("object")[0]
    left, right = (s.force_vector(tip, on="object")[0] for tip in hand.tips)
    # The object pushes the fingers apart.
    assert torch.dot(left - right, (s.pos(hand.tips[0]) - s.pos(hand.tips[1]))[0]) > 0


def test_relative_actions_are_described_as_such(lift):
    info, _ = lift
    assert {(a.kind, a.offset, a.scale, a.high) for a in info.robot.actuators} == {
        ("relative position", 0, 0.1, 1)
    }


@pytest.mark.parametrize("id", [DRAWER, f"{DRAWER}-Direct"])
def test_smoothed_actions_and_a_grippers_switch_are_described_as_such(id):
    robot = describe(id, {}).robot
    for actuator, joint in zip(robot.actuators[:7], robot.joints, strict=False):
        low, high = joint.limits
        assert actuator.kind == "smoothed position"
        # The task maps ±1 to the middle 90% of the joint's range.
        assert (actuator.offset, actuator.scale) == pytest.approx(
            ((low + high) / 2, 0.45 * (high - low)), abs=0.01
        )
    notes = " ".join(robot.notes)
    assert "goes 0.01 of the way" in notes and "0 and 0 below 0, else to 0.04 and 0.04" in notes


def test_a_drawer_is_a_thing_with_a_joint():
    sim = IsaacSimulator(describe(DRAWER, {}), 2, seed=0, stock=False)
    robot, qpos = sim.robot, sim.read("qpos")
    assert robot.thing_of("cabinet_drawer_handle_top") == "cabinet_drawer_top" and not robot.loose
    names, shut = [joint.name for joint in robot.object_joints], state(sim).pos("cabinet_drawer_top")
    qpos[1, 9 + names.index("cabinet_drawer_top_joint")] = 0.1
    sim.start_from(np.arange(2), qpos, 0 * sim.read("qvel"))
    s = state(sim)
    np.testing.assert_allclose(hands.opening(s, "cabinet_drawer_handle_top"), [0, 0.25], atol=1e-4)
    moved = (s.pos("cabinet_drawer_top") - shut)[1]
    np.testing.assert_allclose(moved, 0.1 * np.array(robot.joint_of("cabinet_drawer_top").axis), atol=1e-4)


def test_the_author_is_told_when_a_task_cancels_gravity():
    plain, with_ik = (describe("Isaac-Reach-Franka", kwargs).robot for kwargs in ({}, {"presets": "diffik"}))
    assert plain.gravity == 9.81 and not any("cancels gravity" in note for note in plain.notes)
    assert any("cancels gravity on panda_link0, panda_link1" in note for note in with_ik.notes)
    assert {actuator.kind for actuator in with_ik.actuators} == {"command"}
