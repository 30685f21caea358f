"""In Isaac Lab's interpreter: sketches, control laws and helping forces."""

import numpy as np
import pytest

from p2p.envs.catalog import Env
from p2p.envs.isaac import worker  # noqa: F401 - it redirects the assets
from p2p.training.posing import pose_sketch

QUADRUPED, ALL = "Isaac-Velocity-Flat-UnitreeGo2", np.arange(4)


def test_following_a_law_is_stepping_with_it():
    sim = Env("Isaac-Ant").open(len(ALL))

    def law(read):
        return 0.3 - 0.5 * read("joint_pos") - 0.02 * read("joint_vel")

    sim.reset(ALL, ALL)
    for _ in range(4):
        sim.step(law(sim.read))
    stepped = {name: sim.read(name) for name in ("qpos", "time", "action", "pitch")}
    sim.reset(ALL, ALL)
    sim.follow(law, 4)
    for name, values in stepped.items():
        np.testing.assert_allclose(sim.read(name), values, atol=1e-3)
    assert not sim.read("prev_action").any()


def test_a_push_is_along_the_episodes_axes_and_lasts_until_a_reset():
    sim = Env(QUADRUPED).open(len(ALL))
    robot, idle = sim.robot, np.zeros((len(ALL), len(sim.robot.actuators)), np.float32)
    sim.reset(ALL, ALL)
    qpos, still = sim.read("qpos"), 0 * sim.read("qvel")
    qpos[:, 2] = 2
    sim.start_from(ALL, qpos, still)
    force, torque = np.zeros((2, len(ALL), 3))
    force[:3], torque[3, 2] = robot.mass * np.array([5, 0, 9.81]), 2
    sim.push(force, torque)
    sim.start_from(ALL[:1], qpos[:1], still[:1])
    sim.follow(lambda *_: idle, 5)
    falling, pushed = (0, 0, -9.81), (5, 0, 0)
    np.testing.assert_allclose(
        sim.read("com_vel") / (5 * robot.dt), [falling, pushed, pushed, falling], atol=2
    )
    assert sim.read("root_ang_vel")[3, 2] > 0.1


def test_a_sketch_is_posed():
    sketch = [
        {"time": 0.5, "on": "feet", "parts": {"torso": (None, None, 0.2)}},
        {"time": 0.7, "on": "feet", "parts": {"torso": (None, None, 0.36)}, "air": True},
        {"time": 1.2, "yaw": 90, "x": 0.3},
    ]
    ep = pose_sketch(Env(QUADRUPED), sketch, 5).trajectory.episode(0)
    crouch, flight = ep.window(0.5, 0.5), ep.window(0.76, 1.14)
    assert crouch.height("torso") == pytest.approx(0.2, abs=0.02)
    assert crouch.contact[0, ep.robot.index("feet")].all() and not flight.contact.any()
    assert np.polyfit(flight.time, flight.com_vel[:, 2], 1)[0] == pytest.approx(-9.81, abs=0.5)
    assert np.abs(np.diff(flight.root_lin_vel[:, :2], axis=0)).max() < 0.1  # every frame has the same body
    assert flight.root_ang_vel[:, 2].min() > 0.5
    assert (ep.pos("front_feet") - ep.pos("back_feet"))[-1, 1] > 0.25
    assert ep.com_pos[-1, 0] - ep.com_pos[0, 0] == pytest.approx(0.3, abs=0.02)


def test_a_fixed_base_is_posed():
    env = Env("Isaac-Cartpole")
    slide = env.describe().joints[0].name
    ep = pose_sketch(env, [{"time": 1, "joints": {slide: 0.5}}], 5).trajectory.episode(0)
    assert ep.joint(slide)[-1] == pytest.approx(0.5) and ep.joint_speed(slide)[len(ep) // 2] > 0.2
