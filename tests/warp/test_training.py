"""Rollouts that stay on the simulator's device."""

from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from p2p.envs.catalog import Env
from p2p.envs.conditions import Conditions
from p2p.envs.user_code import CodeError
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.declared import conditions_of
from p2p.reward_templates.reader import read
from p2p.reward_templates.reward_file import routes, write_reward
from p2p.training.chain import StageReward, begin_stage, confine_to_stage
from p2p.training.presets import PPOSettings, on_gpu
from p2p.training.trainer import Trainer
from p2p.training.vec_env import BatchVecEnv
from tests.envs.helpers import step_env
from tests.mjcf.models import JOYSTICK, write_dog, write_stool
from tests.mjcf.scenes import ARM, described
from tests.mjcf.test_ground import ASSETS, HEIGHTFIELD
from tests.training.controlled import EVERYTHING, sketch_of
from tests.training.test_ppo import assert_same_rollout, assert_same_update, both
from tests.training.trials import SMALL, advance

HOPPER = Env("Hopper-v5")
AS_PEOPLE_WRITE = """
import torch
from p2p.reward_templates import terms

EPISODE_SECONDS, LATEST_START = 0.3, 0.1
AXES = torch.tensor([1.0, 0.0, 0.5])

def reward(s, p, mem):
    feet = s.part_clearance[:, s.robot.index("feet")].amin(1)
    return {
        "along": s.com_vel @ AXES + s.root_pos[:, [0, 2]].sum(1) * torch.tensor(0.1),
        "flights": terms.jumps(s, mem) + terms.flips(s, mem) + terms.landing(s, mem) + feet,
        "pose": terms.home_pose(s) - terms.jerk(s) + terms.still(s) + terms.impact(s) + s.height("torso"),
        "alive": 1.0,
    }

def observe(s, p, mem):
    return {"away": terms.displacement(s, mem), "feet": terms.footing(s)}
"""
WAITS = {"_local_scalar_dense", "nonzero", "equal", "masked_select", "is_nonzero", "lift_fresh"}
"""The last is a tensor made of the host's data."""


def on_warp(env, reward, guide=None, **changes):
    settings = PPOSettings(**SMALL | {"quick_physics": True} | changes)
    return Trainer(env, reward, settings, 0, guide=guide, warp=True)


def guided(**changes):
    guide = sketch_of(EVERYTHING)
    trainer = on_warp(HOPPER, Reward(EVERYTHING), guide, **changes)
    trainer.env.start_along([guide.motion])
    return trainer


def one_stage(**changes):
    guide = sketch_of(EVERYTHING)
    trainer = on_warp(HOPPER, StageReward(EVERYTHING, 1), guide, **changes)
    confine_to_stage(trainer, 0).follow([guide.motion], True, lambda: None)
    begin_stage(trainer, None)
    return trainer


def built_in(env_id, intent):
    source = write_reward(read(intent, Env(env_id).describe()).composition)
    return on_warp(Env(env_id), Reward(source))


def on_terrain(folder):
    file = write_stool(folder, HEIGHTFIELD, 0.57, ASSETS, toml="[randomise]\npush = 1.0")
    return on_warp(Env.named(str(file)).keep(folder), Reward(AS_PEOPLE_WRITE))


def deployable(folder):
    conditions = conditions_of(JOYSTICK, Conditions(deployable=True, terrain="rough"))
    trainer = on_warp(Env.named(str(write_dog(folder))).under(conditions).keep(folder), Reward(JOYSTICK))
    trainer.env.curriculum.level = 0.5
    return trainer


def with_a_gripper(folder):
    composition = read("put the cube on the target", described(ARM)).composition
    return on_warp(
        Env.named(ARM).keep(folder), Reward(write_reward(composition, route=routes(composition)[0]))
    )


TRAINERS = {
    "an end effector and an object": with_a_gripper,
    "deployable, with commands on generated terrain": deployable,
    "a sketch, stages and a curriculum": lambda folder: guided(),
    "one stage of a chain": lambda folder: one_stage(),
    "a built-in sequence": lambda folder: built_in("HalfCheetah-v5", "jump twice, then walk 2 m, then stop"),
    "terrain and pushes": on_terrain,
    "the stock reward": lambda folder: on_warp(Env("Ant-v5"), None),
}


@contextmanager
def counting_transfers(monkeypatch):
    """Of all that would copy between the host and a GPU, or wait for one."""
    import warp as wp

    found = Counter()

    class Operators(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            name = func.overloadpacket.__name__
            indices = args[1] if name in ("index", "index_put", "index_put_") else ()
            if name in WAITS or any(index is not None and index.dtype == torch.bool for index in indices):
                found[name] += 1
            return func(*args, **kwargs or {})

    class Methods(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func.__name__ in ("numpy", "cpu", "tolist", "__array__"):
                found[func.__name__] += 1
            return func(*args, **kwargs or {})

    with monkeypatch.context() as patch, Methods(), Operators():
        for owner, name in ((wp.array, "numpy"), (wp, "synchronize"), (wp, "synchronize_device")):
            patch.setattr(owner, name, lambda *_, name=name: found.update([name]))
        yield found


@pytest.mark.parametrize("kind", TRAINERS)
def test_no_step_and_no_minibatch_needs_the_host(kind, tmp_path, monkeypatch):
    trainer = TRAINERS[kind](tmp_path)
    advance(trainer, 2)  # each constant is copied once
    trainer.env._steps_left[::2] = 3
    with counting_transfers(monkeypatch) as collecting:
        buffer = trainer.ppo.collect()
    with counting_transfers(monkeypatch) as learning:
        trainer.ppo.learn(buffer, 1e-3)

    assert buffer.dones.any()
    assert collecting == {}
    assert learning == {"tolist": 1}


def test_the_count_sees_the_transfers_of_training_on_the_host(monkeypatch):
    trainer = Trainer(HOPPER, Reward(AS_PEOPLE_WRITE), PPOSettings(**SMALL), 0)
    with counting_transfers(monkeypatch) as found:
        trainer.ppo.collect()
    assert min(found[name] for name in ("numpy", "lift_fresh", "_local_scalar_dense")) >= SMALL["n_steps"]


@pytest.mark.parametrize("kind", [kind for kind in TRAINERS if "terrain" not in kind])
def test_every_tensor_is_on_the_simulators_device(kind, tmp_path, monkeypatch):
    """torch's meta device stands in for a GPU: it holds no values, and refuses to mix with the CPU."""
    from p2p.envs.warp import batch

    to_torch, generator = batch.wp.to_torch, torch.Generator
    monkeypatch.setattr(batch.wp, "to_torch", lambda array: to_torch(array).to("meta"))
    monkeypatch.setattr(batch, "device", lambda: torch.device("meta"))
    monkeypatch.setattr(torch, "Generator", lambda device: generator())
    trainer = TRAINERS[kind](tmp_path)
    trainer.ppo.optimizer.apply = lambda rate: None  # the fused kernel has no meta version
    buffer = trainer.ppo.collect()

    assert buffer.advantages.is_meta
    with pytest.raises(NotImplementedError, match="copy out of meta"):  # the figures, at the very end
        trainer.ppo.learn(buffer, 1e-3)
    assert trainer.ppo.network.grad.is_meta


def test_a_reward_pays_the_same_on_a_device_as_on_the_host(monkeypatch):
    """Nothing is skipped there, and constants are shared."""
    monkeypatch.setattr(
        "p2p.training.vec_env.possibly", lambda mask: True
    )  # so that both draw the same starts
    source = write_reward(read("jump twice, then walk 2 m", Env("HalfCheetah-v5").describe()).composition)
    for text in (source, AS_PEOPLE_WRITE):
        envs = [BatchVecEnv(Env("HalfCheetah-v5").open(8, warp=2), Reward(text)) for _ in range(2)]
        envs[1]._on_device = torch.no_grad
        for actions in np.random.default_rng(0).uniform(-1, 1, (80, 8, 6)):
            np.testing.assert_equal(*(tuple(step_env(env, actions)) for env in envs))


def test_the_learner_on_a_device_has_sb3s_numbers(monkeypatch):
    env = BatchVecEnv(HOPPER.open(4, quick=True, warp=2), Reward(AS_PEOPLE_WRITE))
    settings = PPOSettings(n_envs=4, n_steps=48, batch_size=32, learning_rate=2e-3)
    ours, buffer, theirs = both(env, settings, monkeypatch)

    assert_same_rollout(buffer, theirs)
    assert_same_update(ours, buffer, theirs, monkeypatch)


def test_a_term_that_is_not_finite_is_named_before_anything_is_learned_from_it():
    trainer = on_warp(HOPPER, Reward("def reward(s, p, mem):\n    return {'root': (0.05 - s.time).sqrt()}"))
    before = trainer.ppo.network.flat.clone()
    with pytest.raises(CodeError, match=r"'root' is nan at 0\.06 s"):
        trainer.update()
    assert torch.equal(trainer.ppo.network.flat, before)


def test_a_trial_resumes_on_warp_and_moves_between_warp_and_the_cpu():
    first, second = guided(), guided()
    advance(first, 2)
    saved = first.checkpoint()
    second.restore(saved)
    assert advance(second, 2) == advance(first, 2)

    on_cpu = Trainer(
        HOPPER, Reward(EVERYTHING), PPOSettings(**SMALL | {"n_envs": 6}), 0, guide=sketch_of(EVERYTHING)
    )
    for source, target in ((first, on_cpu), (on_cpu, second)):
        target.restore(source.checkpoint())
        assert torch.equal(target.ppo.network.flat, source.ppo.network.flat)
        assert target.env.curriculum.level == source.env.curriculum.level
        assert target.update()["steps"] > source.steps


def test_a_gpus_batch_is_large_unless_its_sizes_were_chosen():
    usual = PPOSettings(n_envs=64, n_steps=512, batch_size=256)
    sizes = [on_gpu(usual, fixed) for fixed in ((), ("n_envs", "batch_size"), ("n_steps",))]
    assert [(s.n_envs, s.n_steps, s.batch_size) for s in sizes] == [
        (4096, 24, 12288),
        (64, 24, 256),
        (2048, 512, 131072),
    ]
