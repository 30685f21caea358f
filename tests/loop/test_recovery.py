"""Sessions whose files were cut short, emptied or deleted, as by a power failure."""

import numpy as np
import pytest

import p2p
from p2p.api.controller import opened
from p2p.envs.trajectory import Trajectory
from p2p.training.checkpoint import Checkpoint
from tests.console.helpers import unpack_balancer
from tests.loop.conftest import ENV

SMALL = {"env": ENV, "cores": 1, "ppo": {"n_envs": 8}}


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def emptied(path):
    path.write_bytes(b"")


def deleted(path):
    path.unlink()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("P2P_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MUJOCO_GL", "disable")
    return tmp_path / "home"


def interrupted_after(kind, start):
    def interrupt(session, event):
        if event.kind == kind:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        start(on_event=interrupt)
    return p2p.show("last")


def training(**options):
    return p2p.train(reward="stock", steps=512, **SMALL, **options)


def contents(folder):
    readers = {"*.safetensors": Checkpoint.load, "*.npz": Trajectory.load}
    return {path: load(path).arrays for kind, load in readers.items() for path in folder.rglob(kind)}


@pytest.mark.parametrize(("kind", "damage"), [("trained", cut_short), ("evaluated", emptied)])
def test_resume_makes_every_lost_file_again_as_it_was(kind, damage):
    stopped = interrupted_after(kind, training)
    before = contents(stopped.folder)
    for path in before:
        damage(path)

    resumed = p2p.resume(stopped.id)
    assert resumed.status == "trained" and any("damaged" in notice for notice in resumed.notices)
    after = contents(stopped.folder)
    np.testing.assert_equal([after[path] for path in before], list(before.values()))


def test_a_policy_that_trains_differently_the_second_time_does_not_take_the_place_of_the_judged_one(tmp_path):
    reward = tmp_path / "reward.py"
    reward.write_text(
        "import os\ndef reward(s, p, mem):\n"
        '    return {"luck": s.joint("slider") * (int.from_bytes(os.urandom(2)) - 32768)}\n'
    )
    stopped = interrupted_after("decided", lambda **on: p2p.train(reward=reward, steps=512, **SMALL, **on))
    for path in list(stopped.folder.rglob("*.safetensors")):
        deleted(path)

    assert any("same policy" in notice for notice in p2p.resume(stopped.id).notices)
    with pytest.raises(p2p.MachineError, match="missing"):
        p2p.export(stopped.id, format="onnx", out=tmp_path / "policy.onnx")


def test_judging_again_records_lost_episodes_again(home):
    [folder] = (unpack_balancer(home) / "sessions").iterdir()
    before, score = contents(folder), p2p.show("last").score
    for path in folder.rglob("*.npz"):
        cut_short(path)
    with opened("last") as session:
        criteria = session.history.criteria
        deleted(session.policy(session.history.best.evaluation))

    assert p2p.edit_criteria("last", criteria.model_copy(update={"reading": "Stay up."})).score == score
    after = contents(folder)
    for path, arrays in before.items():
        name = "qpos" if path.suffix == ".npz" else "policy/action_net.weight"
        np.testing.assert_allclose(after[path][name][:, :20], arrays[name][:, :20], atol=1e-4)


@pytest.mark.parametrize("damage", [cut_short, emptied, deleted])
@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("policy.safetensors", "onnx"),
        ("policy.safetensors", "evidence"),
        ("trajectory.npz", "trajectory"),
        ("trajectory.npz", "evidence"),
        ("trajectory.npz", "lerobot"),
    ],
)
def test_an_export_names_the_file_that_is_lost(home, tmp_path, monkeypatch, damage, name, format):
    monkeypatch.delenv("MUJOCO_GL")
    [path] = unpack_balancer(home).glob(f"sessions/*/evaluations/*-confirm/{name}")
    damage(path)
    with pytest.raises(p2p.InputError, match=f"{path} is (damaged|missing)"):
        p2p.export("last", format=format, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
