"""A session on a person's robot keeps working when their files are gone."""

import json
import shutil

import numpy as np
import pytest

import p2p
from p2p.errors import InputError
from p2p.store.database import Store
from p2p.store.session import Session
from tests.exports.conftest import without_p2p  # noqa: F401
from tests.mjcf.models import write_dog
from tests.mjcf.scenes import copy_of

SMALL = {"n_envs": 8, "n_steps": 16, "batch_size": 64}


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    scene = write_dog(tmp_path_factory.mktemp("robots"), np.pi / 2, toml="randomise.mass = [0.9, 1.1]")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MUJOCO_GL", "disable")
        options = {"steps": 3500, "iterations": 1, "ppo": SMALL, "cores": 1, "triage": "off", "review": True}
        paused = p2p.run("walk forward for 3 seconds", env=str(scene), model="builtin", **options)
        shutil.rmtree(scene.parent)
        yield p2p.resume(paused.id)


def test_it_trains_on_its_own_copy_and_shows_what_was_inferred(session):
    assert (session.status, session.env) == ("not_passed", "dog/scene.xml")
    assert session.env_steps > 0 and session.score is not None
    assert any("Feet: FL, FR, RL, RR (inferred)" in notice for notice in session.notices)


def test_a_fork_has_a_copy_too(session):
    with Store() as store:
        copy = store.folder(p2p.fork(session.id).id) / "robot.mjz"
    assert p2p.robot(str(copy)).feet == ("FL", "FR", "RL", "RR")


def test_its_evidence_verifies_from_the_bundles_copy(session, tmp_path):
    [bundle] = p2p.export(session.id, format="evidence", out=tmp_path / "evidence.zip")
    assert {check.status for check in p2p.verify(bundle).checks} == {"ok"}


def test_its_export_replays_the_evaluation_without_p2p(session, tmp_path, without_p2p):  # noqa: F811
    files = p2p.export(session.id, format="onnx", out=tmp_path / "dog.onnx")
    assert [file.name for file in files] == [
        "dog.onnx",
        "dog_layout.json",
        "dog_obs.py",
        "dog_robot.mjz",
        "dog_standalone.onnx",
    ]
    assert json.loads(files[1].read_text())["ctrl"][0] == {"name": "FL_hip", "offset": 0.6, "scale": 0.5}
    p2p.export(session.id, format="trajectory", out=tmp_path / "episodes.npz")
    without_p2p(f"""
import numpy as np, dog_obs
env, policy, rows = dog_obs.make_env(), dog_obs.load_policy("dog.onnx"), []
obs, _ = env.reset(seed={session.evaluation_seeds[0]})
for _ in range(30):
    rows.append(env.unwrapped.data.qpos.copy())
    obs, *_ = env.step(policy(obs))
np.save("replayed.npy", rows)
dog_obs.main()
""")
    stored = np.load(tmp_path / "episodes.npz")["qpos"][0, :30]
    assert np.load(tmp_path / "replayed.npy") == pytest.approx(stored, abs=1e-3)


def test_it_has_no_stock_reward_and_takes_no_gymnasium_arguments(tmp_path):
    scene = str(write_dog(tmp_path))
    with pytest.raises(InputError, match="no reward of its own"):
        p2p.train(env=scene, reward="stock")
    with pytest.raises(InputError, match=r"scene\.toml"):
        p2p.run("walk", env=scene, env_kwargs={"frame_skip": 2})


def test_an_arm_gets_end_effector_actions_a_planned_grasp_and_exports_that_stand_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    scene, search = copy_of(tmp_path).files[0], {"racing": False, "triage": "off", "cores": 1}
    run = p2p.run(
        "pick up the cube", env=str(scene), model="builtin", steps=110_000, ppo={"n_envs": 64}, **search
    )
    with Store() as store:
        history = Session(store, run.id).history
    [plan], [trial] = history.plans.values(), history.trials.values()
    assert history.request.conditions.end_effector and plan.report.passed and trial.plan.route == "plan"
    assert run.score > 0.3, "an arm that does nothing scores 0.27"
    files = p2p.export(run.id, format="onnx", out=tmp_path / "arm.onnx")
    assert files[-1].name == "arm_standalone.onnx", "which is written only if it replays the policy"
    assert json.loads((tmp_path / "arm_layout.json").read_text())["actions"][0]["name"] == "grasp_point_vx"
