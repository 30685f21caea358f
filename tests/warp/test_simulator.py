"""Warp against `mujoco.batch`."""

import numpy as np
import pytest
import torch

from p2p.envs.catalog import Env
from p2p.envs.warp import ContactOverflow, Unsupported
from p2p.reward_templates.contract import Reward
from p2p.training.vec_env import BatchVecEnv
from p2p.workers.gpu_check import physics_errors
from tests.envs.helpers import step_env
from tests.mjcf.models import write_dog, write_stool
from tests.mjcf.test_ground import ASSETS, HEIGHTFIELD, PLANE, slab

ALIVE = "def reward(s, p, mem):\n    return {'alive': 1.0}\n"
TOLERANCES = {"contact_force": 1.0, "observation": 0.02} | dict.fromkeys(
    ("root_lin_vel", "root_ang_vel", "com_vel", "joint_vel", "part_vel", "forward"), 0.02
)


def kept(file):
    return Env.named(str(file)).keep(file.parent)


def assert_agrees(errors, share=0.99):
    """Single precision can put a touch a substep apart, so a few of the steps may differ."""
    for name, values in errors.items():
        worst = values.reshape(*values.shape[:2], -1).max(2)
        assert np.quantile(worst, share) < TOLERANCES.get(name, 2e-3), name


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("HalfCheetah-v5", {"stock": True}),
        ("Hopper-v5", {"stock": True}),
        ("Reacher-v5", {"stock": True}),
        ("Ant-v5", {"stock": True}),
        ("Humanoid-v5", {"quick": True}),
    ],
)
def test_states_contacts_and_stock_terms_are_those_of_the_cpu(env_id, options):
    errors = physics_errors(Env(env_id), **options)

    assert {"contact", "grazed", "pitch", "part_clearance", "observation"} <= errors.keys()
    assert ("ctrl" in errors) == ("stock" in options)
    # Gymnasium's Humanoid stops its own solver, PGS, after 50 passes.
    assert_agrees(errors, 0.8 if env_id == "Humanoid-v5" else 0.97)


@pytest.mark.parametrize(
    "scenery",
    [HEIGHTFIELD, PLANE + f'<body mocap="true" pos="0 0 0.3">{slab(0)}</body>'],
    ids=["hfield", "box"],
)
def test_heights_on_terrain_are_those_of_the_cpu(scenery, tmp_path):
    errors = physics_errors(kept(write_stool(tmp_path, scenery, 0.57, ASSETS)))

    assert_agrees({name: errors[name] for name in ("ground", "part_clearance", "part_pos")}, 0.9)


def test_a_persons_robot_has_the_same_random_bodies_and_is_pushed(tmp_path):
    toml = "[randomise]\nmass = [0.5, 2]\nfriction = [0.5, 1]\n"
    env = kept(write_dog(tmp_path, toml=toml))
    assert_agrees(physics_errors(env, training=True), 0.9)

    pushed = kept(write_dog(tmp_path / "pushed", toml=f"{toml}push = 3.0\npush_every = 0.1\n"))
    speeds = []
    for one in (env, pushed):
        batch = BatchVecEnv(one.open(16, training=True, warp=2), Reward(ALIVE), stagger=False)
        for _ in range(10):
            step_env(batch)
        speeds.append(batch.sim.tensor("com_vel")[:, :2].norm(dim=1).mean())
    assert speeds[1] > 0.3 > speeds[0]


def test_a_blow_up_ends_its_own_episode_and_is_counted():
    env = BatchVecEnv(Env("HalfCheetah-v5").open(4, warp=2), Reward(ALIVE), stagger=False)
    env.sim.batch.qvel[2] = torch.nan
    observation, reward, done, timed_out = step_env(env)

    assert done.tolist() == [False, False, True, False] and not timed_out.any()
    assert reward.tolist() == [1, 1, 0, 1] and np.isfinite(observation).all()
    assert not step_env(env).done.any()
    assert env.report()["diverged"] == 1


def test_too_many_contacts_are_an_error_that_names_the_fix():
    env = BatchVecEnv(Env("HalfCheetah-v5").open(4, warp=0.05), Reward(ALIVE), stagger=False)
    for _ in range(20):
        step_env(env, 1.0)
    with pytest.raises(ContactOverflow, match=r"--set warp_room=0\.1,"):
        env.report()


def test_a_feature_that_warp_lacks_is_named(tmp_path):
    noslip = '<option integrator="discrete" noslip_iterations="3"/>'
    with pytest.raises(Unsupported, match=r"--sim mujoco.*noslip"):
        kept(write_stool(tmp_path, PLANE, 0.27, noslip)).open(2, warp=2)
