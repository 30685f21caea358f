"""The parts of Isaac Lab support that need no Isaac Lab. The rest is in tests/isaac."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import p2p
from p2p.envs import quaternions, rotation
from p2p.envs.catalog import Env
from p2p.envs.errors import EnvError, UnknownName
from p2p.envs.isaac import install
from p2p.envs.robot import Agent, Command, Part, Robot
from p2p.envs.state import State
from p2p.errors import InputError
from p2p.reward_templates.objects import object_named
from p2p.reward_templates.reader import read
from p2p.reward_templates.reward_file import write_reward
from p2p.training.presets import preset_for

AGENT = Agent(
    "rsl_rl", 4096, 4096, "cuda", 32, 4, 5, 5e-4, 0.01, 0.99, 0.95, 0.2, 0, 1, 1, 1, (400, 200, 100)
)


@pytest.fixture(scope="module")
def robot():
    commands = (Command("velocity", 3, ""), Command("goal", 7, ""))
    return replace(Env("InvertedPendulum-v5").describe(), agent=AGENT, commands=commands)


@pytest.mark.parametrize(
    ("python", "words"),
    [
        ("none", "not set up on this machine"),
        ("/no/such/python", "not a program"),
        (sys.executable, "has no Isaac"),
    ],
)
def test_a_missing_installation_is_bad_input_that_names_the_fix(monkeypatch, tmp_path, python, words):
    monkeypatch.setenv("P2P_ISAAC_PYTHON", python)
    monkeypatch.setenv("P2P_ISAAC_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=f"{words}.*make isaac"):
        p2p.train(env="Isaac-Ant", reward="stock", steps=1)


@pytest.mark.parametrize(
    "kwargs",
    [
        {"events.reset_base.func": "os:system"},
        {"a": [1, "text"]},
        {"a.__class__": 1},
        {"physics": "a b=c"},
        {"num_envs": 0},
        {"num_envs": True},
        {"sim.dt": float("nan")},
    ],
)
def test_kwargs_can_name_no_function_and_no_file(monkeypatch, kwargs):
    monkeypatch.setenv("P2P_ISAAC_PYTHON", "none")
    assert Env.named("Isaac-Ant", {"physics": "newton_mjwarp", "sim.dt": 0.01}).backend.external
    with pytest.raises(EnvError, match=r"must be|cannot be set"):
        Env.named("Isaac-Ant", kwargs)


@pytest.mark.parametrize("kwargs", [{"physics": "ovphysx"}, {"presets": "diffik,isaacsim_physx"}])
def test_physx_is_refused_before_anything_is_prepared(monkeypatch, kwargs):
    monkeypatch.setenv("P2P_ISAAC_PYTHON", "none")
    with pytest.raises(InputError, match=r"PhysX.*to run on Newton"):
        p2p.train(env="Isaac-Ant", env_kwargs=kwargs, reward="stock", steps=1)


def test_a_preset_keeps_the_agents_minibatches_and_narrows_its_net_with_fewer_envs(robot):
    full = preset_for(robot).ppo
    small = preset_for(replace(robot, agent=replace(AGENT, n_envs=256, device="cpu"))).ppo
    assert (full.n_envs, full.batch_size, full.net_arch) == (4096, 32768, (400, 200, 100))
    assert (small.n_envs, small.batch_size, small.net_arch) == (256, 2048, (100, 64, 64))
    assert (small.n_steps, small.gamma, small.n_epochs) == (32, 0.99, 5)


def test_a_walker_on_an_isaac_lab_task_is_shown_the_heading_that_it_must_keep():
    ant = Env("Ant-v5").describe()
    plain, on_isaac = (
        write_reward(read("walk forward", each).composition).partition("def observe")[2]
        for each in (ant, replace(ant, agent=AGENT))
    )
    assert "s.yaw" in on_isaac and "s.yaw" not in plain


def test_a_drawer_is_told_from_a_handle_that_bears_its_name(robot):
    parents = {"cabinet_drawer_top": "", "cabinet_drawer_handle_top": "cabinet_drawer_top"}
    parts = tuple(Part(name, "body", parent, (0, 0, 0), True) for name, parent in parents.items())
    scene = replace(robot, parts=robot.parts + parts, objects=tuple(parents), things=("cabinet_drawer_top",))
    assert object_named(scene, "top drawer") == "cabinet_drawer_top"
    assert object_named(scene, "handle") == "cabinet_drawer_handle_top"


def test_commands_are_read_by_name_and_survive_json(robot):
    s = State(Robot.from_json(robot.to_json()), 2, lambda field: np.arange(20.0).reshape(2, 10))
    assert s.robot == robot
    assert s.command("goal")[1].tolist() == list(range(13, 20))
    with pytest.raises(UnknownName, match="velocity, goal"):
        s.command("speed")


@given(st.integers(0, 2**32))
def test_rotations_in_torch_agree_with_those_in_numpy(seed):
    rng = np.random.default_rng(seed)
    a, b = (
        torch.nn.functional.normalize(torch.tensor(rng.normal(size=(8, 4)), dtype=torch.float32))
        for _ in "ab"
    )
    np.testing.assert_allclose(
        quaternions.multiply(a, b[0]), rotation.multiply(a.numpy(), b[0].numpy()), atol=1e-5
    )
    vector = torch.cat([torch.zeros(8, 1), b[:, 1:]], dim=1)
    turned = quaternions.multiply(quaternions.multiply(a, vector), quaternions.inverse(a))[:, 1:]
    np.testing.assert_allclose(quaternions.rotate(a, b[:, 1:]), turned, atol=1e-5)
    inputs = [9 * b[:, 1:], quaternions.matrix(a), 5 * a[:, 1:]]
    expected = rotation.unwrap(*(each.numpy() for each in inputs), 0.02)
    np.testing.assert_allclose(rotation.unwrap(*inputs, 0.02), expected, atol=1e-3)


def test_a_setup_result_is_kept_until_a_file_that_it_was_made_from_changes(monkeypatch, tmp_path):
    source, calls = tmp_path / "robot.usd", []
    source.write_text("one")
    monkeypatch.setenv("P2P_ISAAC_PYTHON", sys.executable)
    monkeypatch.setenv("P2P_ISAAC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(install, "version", lambda: "3.0.0")
    monkeypatch.setattr(install, "run_setup", lambda *asked: calls.append(asked) or [str(source)])
    first = install.cached_setup("describe", "Task", notice="")
    assert (install.cached_setup("describe", "Task", notice=""), len(calls)) == (first, 1)
    source.write_text("another")
    assert (install.cached_setup("describe", "Task", notice=""), len(calls)) == (first, 2)
    monkeypatch.setattr(install, "_own_code", lambda: "a later release")
    assert install.cached_setup("describe", "Task", notice="") != first


def test_a_setup_command_is_given_no_key(monkeypatch, tmp_path):
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\necho $OPENAI_API_KEY-$NEWTON_ASSET_DIR\n")
    python.chmod(0o755)
    for name, value in {
        "OPENAI_API_KEY": "key",
        "NEWTON_ASSET_DIR": "assets",
        "P2P_ISAAC_CACHE": tmp_path,
    }.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(EnvError, match=": -assets"):
        install.run_setup("discover", python=python)
