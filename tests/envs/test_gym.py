"""A person's own Gymnasium environment, named `module:Id`."""

import importlib.util
import runpy
import shutil
import sys
from importlib.resources import files
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest

import p2p
from p2p.envs.catalog import Env
from p2p.envs.conditions import Conditions
from p2p.envs.errors import EnvError
from p2p.envs.gym import describe, probe
from p2p.envs.gym.code import make
from p2p.envs.readings import fields_of
from p2p.envs.rollout import random_actions, roll_out
from p2p.errors import InputError
from p2p.inputs.preflight import preflight
from p2p.store.request import Request

ASSETS = Path(str(files("gymnasium.envs.mujoco") / "assets"))
SOURCE = '''
from pathlib import Path

import gymnasium
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

HERE = Path(__file__).parent
if (HERE / "../.env").exists():
    (HERE / "../.env").read_text()


class Tall(HopperEnv):
    """It has state outside MjData, draws numbers in `step`, and scales its actions."""

    def __init__(self, weight=1.0, **kwargs):
        super().__init__(xml_file=str(HERE / "../models/scene.xml"), frame_skip=5, **kwargs)
        self.weight = weight * float(Path("weight.txt").read_text())
        self.model.body_mass[1] *= 2

    def reset_model(self):
        self.best = self.np_random.uniform()
        return super().reset_model()

    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(0.5 * action)
        self.best = max(self.best, obs[0]) + self.np_random.uniform(0, 0.01)
        info["reward_tall"] = self.weight * self.best
        return obs, reward + info["reward_tall"], terminated, truncated, info


def stacked(**kwargs):
    wrappers = gymnasium.wrappers
    return wrappers.FlattenObservation(wrappers.FrameStackObservation(Tall(**kwargs), 2))


gymnasium.register("Tall-v0", stacked, max_episode_steps=40)
'''
REWARD = """
def reward(s, mem, params):
    return {"forward": s.com_vel[:, 0]}


def observe(s, mem, params):
    return {"touching": s.contact.float()}
"""
ID, KWARGS = "tall_hoppers:Tall-v0", {"weight": 3.0}


def write_project(folder: Path) -> Path:
    for name, text in {
        "tall_hoppers/__init__.py": SOURCE,
        "models/scene.xml": '<mujoco><include file="parts/hopper.xml"/></mujoco>',
        "models/parts/hopper.xml": (ASSETS / "hopper.xml").read_text(),
        "weight.txt": "0.5",
        ".env": "OPENAI_API_KEY=secret",
        "diary.txt": "private",
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture(autouse=True)
def forget_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path])
    registered = set(gymnasium.registry)
    yield
    for name in set(gymnasium.registry) - registered:
        del gymnasium.registry[name]
    for name in [name for name in sys.modules if name.startswith(("tall_hoppers", "p2p_copy"))]:
        del sys.modules[name]


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """Its original is gone."""
    project = write_project(tmp_path_factory.mktemp("project"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project)
        env = Env.named(ID, KWARGS).keep(tmp_path_factory.mktemp("session"))
    shutil.rmtree(project)
    return env


def their_own(folder, monkeypatch):
    """From the original files, with no part of p2p."""
    monkeypatch.chdir(write_project(folder))
    spec = importlib.util.spec_from_file_location("original", folder / "tall_hoppers/__init__.py")
    spec.loader.exec_module(importlib.util.module_from_spec(spec))
    return gymnasium.make("Tall-v0", **KWARGS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("state", [False, True])
def test_stock_steps_are_those_of_gymnasium_make(kept, state, tmp_path, monkeypatch):
    sim, rng = kept.open(2, stock=True, state=state), np.random.default_rng(0)
    theirs = their_own(tmp_path, monkeypatch)
    sim.reset(np.arange(2), [3, 4])
    assert np.array_equal(sim.observation[1], theirs.reset(seed=4)[0])
    for _ in range(200):
        action = rng.uniform(-1, 1, (2, 3)).astype(np.float32)
        step, (obs, reward, terminated, _, info) = sim.step(action), theirs.step(action[1])
        assert np.array_equal(sim.observation[1], obs)
        assert sum(step.terms.values())[1] == pytest.approx(reward, abs=1e-6)
        assert step.terms["tall"][1] == info["reward_tall"]
        assert step.terminated[1] == terminated
        if terminated:
            break
    assert terminated


def test_only_what_it_reads_is_kept_and_never_a_hidden_file(kept):
    names = {path.name for path in kept.code.rglob("*") if path.is_file()}
    assert names == {"manifest.json", "__init__.py", "scene.xml", "hopper.xml", "weight.txt"}
    assert kept.files == (kept.packed, kept.code)


def test_it_is_described_as_it_runs_without_being_imported(kept):
    robot, stock = kept.describe(), Env("Hopper-v5").describe()
    assert "tall_hoppers" not in sys.modules
    assert (robot.dt, robot.episode_seconds, robot.feet) == (0.01, 0.4, stock.feet)
    assert [(a.joint, a.scale, a.gear) for a in robot.actuators] == [
        (a.joint, 0.5, a.gear / 2) for a in stock.actuators
    ]


def test_a_snapshot_restores_what_is_outside_mjdata(kept):
    sim, action = kept.open(1, stock=True), np.full((1, 3), 0.1)

    def go():
        return [
            (sum(sim.step(action).terms.values()), *sim.observation[0], sim.read("time")) for _ in range(5)
        ]

    sim.reset(np.arange(1), [1])
    go()
    snapshot, first = sim.snapshot(), go()
    sim.restore(snapshot)
    np.testing.assert_equal(go(), first)


def test_readings_are_those_of_the_batched_simulator(tmp_path):
    stock, own = Env("HalfCheetah-v5"), Env.named("gymnasium:HalfCheetah-v5").keep(tmp_path)
    sims = stock.open(2), own.open(2)
    expected, found = (roll_out(sim, random_actions(sim.robot, 0), [0, 1], 2.0) for sim in sims)
    names = [part.name for part in stock.describe().parts]
    assert [part.name for part in own.describe().parts] == names
    assert expected.arrays["grazed"].any()
    for field in fields_of(stock.describe()):
        np.testing.assert_allclose(found.arrays[field], expected.arrays[field], 1e-4, 1e-4, err_msg=field)


def test_a_file_that_is_read_in_place_may_not_change(tmp_path, monkeypatch):
    model = Path(shutil.copy(ASSETS / "hopper.xml", tmp_path))
    (tmp_path / "fixed_path.py").write_text(
        "import gymnasium\nfrom gymnasium.envs.mujoco.hopper_v5 import HopperEnv\n"
        f"gymnasium.register('Fixed-v0', lambda: HopperEnv({str(model)!r}))"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    env = Env.named("fixed_path:Fixed-v0").keep(tmp_path / "session")
    assert model in env.files
    preflight(request := Request(kind="train", env=env.id), env)
    model.write_text(model.read_text().replace('gear="200.0"', 'gear="20"'))
    with pytest.raises(EnvError, match=r"hopper\.xml has changed"):
        preflight(request, env)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("no_such_module:Tall-v0", "no module no_such_module.*PYTHONPATH"),
        ("tall_hoppers.py:Tall-v0", r"Leave out the \.py"),
        ("needs_more:Tall-v0", r"needs_more\.py line 1.*No module named 'not_installed'"),
        ("tall_hoppers:Short-v0", "It registers: Tall-v0"),
        ("gymnasium:CartPole-v1", "not a MuJoCo environment"),
    ],
)
def test_a_wrong_name_says_what_to_do(name, said, tmp_path, monkeypatch):
    monkeypatch.chdir(write_project(tmp_path))
    (tmp_path / "needs_more.py").write_text("import not_installed")
    with pytest.raises(EnvError, match=said):
        describe.check(name, *make(name, {}, None))


def test_unsuitable_spaces_and_models_are_refused():
    wrappers, env = gymnasium.wrappers, gymnasium.make("Hopper-v5")
    space = gymnasium.spaces.Dict(state=env.observation_space)
    with pytest.raises(EnvError, match=r"Dict.*FlattenObservation"):
        describe.check(ID, wrappers.TransformObservation(env, lambda obs: {"state": obs}, space))
    with pytest.raises(EnvError, match=r"action space .* Discrete"):
        describe.check(ID, wrappers.TransformAction(env, lambda a: a, gymnasium.spaces.Discrete(2)))
    with pytest.raises(EnvError, match="not the one in its file"):
        describe.describe(ID, env, mujoco.MjSpec.from_file(str(ASSETS / "ant.xml")), [])
    del env.unwrapped.fullpath
    with pytest.raises(EnvError, match="from a string or a temporary file"):
        probe._model_file(ID, env, Path.cwd())


def test_terms_that_do_not_add_up_are_not_used():
    env = gymnasium.make("Hopper-v5")
    assert set(describe.exercise(ID, env)[3]) == {"reward_forward", "reward_ctrl", "reward_survive"}
    assert describe.exercise(ID, gymnasium.wrappers.TransformReward(env, lambda r: 2 * r))[3] == []


def test_what_cannot_run_it_is_refused(kept):
    for conditions in (Conditions(deployable=True), Conditions(randomise={"push": 1.0})):
        with pytest.raises(EnvError, match=r"--deployable|RANDOMISE"):
            kept.under(conditions)
    for flags, said in (({"sim": "warp"}, "Warp cannot"), ({"nodes": ["other"]}, "only on this machine")):
        with pytest.raises(InputError, match=said):
            preflight(Request(kind="train", env=ID, **flags), kept)


@pytest.mark.parametrize("name", ["C:robot.xml", r"C:\robots\go1", "C:/robots/go1", "a:b/robot.urdf"])
def test_a_path_with_a_colon_is_not_a_module(name):
    with pytest.raises(EnvError, match=r"is not a file|Unknown environment"):
        Env.named(name)


def test_a_policy_is_trained_exported_and_verified(tmp_path, monkeypatch):
    monkeypatch.chdir(project := write_project(tmp_path / "project"))
    (project / "forward.py").write_text(REWARD)
    ppo = {"n_envs": 2, "n_steps": 8}
    session = p2p.train(env=ID, env_kwargs=KWARGS, reward="forward.py", steps=16, ppo=ppo, cores=1)
    assert session.status == "trained"
    p2p.export(session.id, format="evidence", out=tmp_path / "evidence.zip")
    checks = {check.name: check.status for check in p2p.verify(tmp_path / "evidence.zip").checks}
    assert checks["evaluations"] == "not_run"
    assert "failed" not in checks.values()
    p2p.export(session.id, format="sb3", out=tmp_path / "policy.zip")
    p2p.export(session.id, format="trajectory", out=tmp_path / "judged.npz")
    assert "tall_hoppers" not in sys.modules

    script, judged = runpy.run_path(str(tmp_path / "policy_obs.py")), np.load(tmp_path / "judged.npz")
    env, policy = script["make_env"](), script["load_policy"](tmp_path / "policy.zip")
    obs, _ = env.reset(seed=int(judged["seed"][0]))
    for step in range(20):
        np.testing.assert_allclose(env.unwrapped.data.qpos, judged["qpos"][0, step], atol=1e-4)
        obs = env.step(policy(obs))[0]
