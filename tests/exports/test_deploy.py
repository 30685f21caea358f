import json
import subprocess
import sys
from dataclasses import replace

import mujoco
import numpy as np
import onnx
import pytest

import p2p
from p2p.exports import robustness
from p2p.exports.play import Player
from p2p.exports.policy import BestPolicy
from p2p.judges.criteria import Criteria
from tests.exports.conftest import PLAIN, SMALL, train
from tests.mjcf.models import JOYSTICK, MOTOR, write_dog

BARRED = ["p2p", "torch", "gymnasium", "onnx", "scipy"]


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    """Its model faces +y, and its policy reads a height scan."""
    folder = tmp_path_factory.mktemp("deploy")
    (folder / "reward.py").write_text(JOYSTICK)
    toml = 'forward = "+y"\n[deploy]\nheight_scan = true'
    env = str(write_dog(folder, np.pi / 2, actuator=MOTOR, toml=toml))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MUJOCO_GL", "disable")
        options = {"deployable": True, "terrain": "rough", "ppo": SMALL, "cores": 1}
        summary = p2p.train(env=env, reward=folder / "reward.py", steps=1024, **options)
    p2p.export(summary.id, format="deploy", out=folder / "out")
    return summary, folder / "out"


def play(folder, *arguments):
    script = f"import runpy, sys; sys.modules.update(dict.fromkeys({BARRED})); del sys.argv[0]; "
    command = [sys.executable, "-c", script + "runpy.run_path(sys.argv[0], run_name='__main__')"]
    return subprocess.run([*command, folder / "play.py", *arguments], capture_output=True, text=True)


def test_the_graph_takes_one_named_reading_and_has_the_fields_metadata(deployed):
    _, folder = deployed
    config, graph = json.loads((folder / "deploy.json").read_text()), onnx.load(folder / "policy.onnx")
    assert {file.name for file in folder.iterdir()} == {"policy.onnx", "deploy.json", "robot.mjz", "play.py"}
    assert [value.name for value in graph.graph.input] == ["memory", "obs"]
    assert config["inputs"][1]["shape"] == [1, sum(len(term["columns"]) for term in config["obs"])]
    metadata = {entry.key: entry.value.split(",") for entry in graph.metadata_props}
    assert metadata["observation_names"] == [
        *("base_ang_vel", "projected_gravity", "joint_pos", "joint_vel", "action", "height_scan", "commands")
    ]
    assert metadata["joint_names"][:2] == ["FL_hip", "FL_knee"]
    assert [float(metadata[key][1]) for key in ("default_joint_pos", "joint_stiffness")] == [-1.2, 12]
    assert config["replay"]["largest_difference"] < 1e-3


def test_play_needs_neither_p2p_nor_torch(deployed, tmp_path):
    done = play(
        deployed[1], "--command", "0.5", "0", "-9", "--seconds", "0.4", "--out", tmp_path / "qpos.npy"
    )
    assert done.returncode == 0, done.stderr
    assert np.load(tmp_path / "qpos.npy").shape == (21, 15)
    assert "limited to what the policy was trained on" in done.stdout
    assert "takes 3 numbers" in play(deployed[1], "--command", "1").stderr


def test_it_acts_alike_whichever_way_it_starts_facing(deployed):
    def actions(yaw, command):
        player = Player(deployed[1], yaw)
        player.data.mocap_pos[:, 1] = 31 * 0.45  # where the ground is level
        return np.array([player.action for _ in player.play(command, 0.1)])

    assert actions(2.0, [0.5, 0, 0]) == pytest.approx(actions(0.0, [0.5, 0, 0]), abs=2e-3)
    assert abs(actions(0.0, [-1, 0.5, 1]) - actions(0.0, [0.5, 0, 0])).max() > 4e-3


def test_the_other_formats_have_no_input_for_the_critics_state(deployed, tmp_path, without_p2p):
    for format, name in (("onnx", "dog.onnx"), ("sb3", "dog.zip")):
        p2p.export(deployed[0].id, format=format, out=tmp_path / name)
    without_p2p("""
import numpy as np
import dog_obs

obs, _ = dog_obs.make_env().reset(seed=0)
assert np.allclose(*(dog_obs.load_policy(name)(obs) for name in ("dog.onnx", "dog.zip")), atol=1e-4)
""")


@pytest.mark.parametrize("session", ["observing", "guided", "stock", "ant"])
def test_any_policy_plays_from_mjdata_as_it_was_judged(request, session, tmp_path):
    """With memory and contacts; with stages, a sketch and a PD law; on the stock observation; and plain."""
    summary = request.getfixturevalue(session)
    p2p.export(summary.id, format="deploy", out=tmp_path)
    p2p.export(summary.id, format="trajectory", out=tmp_path / "episodes.npz")
    stored, player = np.load(tmp_path / "episodes.npz"), Player(tmp_path)
    player.data.qpos, player.data.qvel = stored["qpos"][0, 0], stored["qvel"][0, 0]
    mujoco.mj_forward(player.model, player.data)
    steps = min(stored["length"][0], 8)
    qpos = np.array(list(player.play([], steps * float(stored["dt"]))))
    assert qpos[:steps] == pytest.approx(stored["qpos"][0, :steps], abs=2e-3)


def test_every_input_is_named_with_its_unit(ant, observing, tmp_path):
    def inputs(summary):
        [file, *_] = p2p.export(summary.id, format="onnx", out=tmp_path / f"{summary.id}.onnx")
        return json.loads({entry.key: entry.value for entry in onnx.load(file).metadata_props}["inputs"])

    [own] = inputs(ant)
    assert own["columns"][:2] == ["qpos root z (m)", "qpos root qw (quaternion)"]
    assert own["columns"][16] == "qvel root about own x (rad/s)"
    assert len(set(own["columns"])) == 105
    _, clock, *_ = inputs(observing)
    assert (clock["name"], clock["start"]) == ("clock", 11) and "terms.clock(s, 0.4)" in clock["unit"]


def test_an_observe_that_cannot_be_traced_is_said_and_never_handed_over(tmp_path_factory, tmp_path):
    peeking = "\ndef observe(s, p, mem):\n    return s.time.new_tensor([50 * float(t) % 3 for t in s.time])\n"
    summary = train(tmp_path_factory, "InvertedPendulum-v5", PLAIN + peeking, 2048, learning_rate=0.03)
    with pytest.raises(p2p.InputError, match="differ from the policy's"):
        p2p.export(summary.id, format="deploy", out=tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())
    files = p2p.export(summary.id, format="onnx", out=tmp_path / "cart.onnx")
    assert [file.name for file in files] == ["cart.onnx", "cart_layout.json", "cart_obs.py"]
    assert "differ" in json.loads(files[1].read_text())["no_standalone_graph"]


def test_a_persons_own_play_py_is_not_replaced(deployed, tmp_path):
    (tmp_path / "play.py").write_text("mine")
    with pytest.raises(p2p.InputError, match="not from an earlier export"):
        p2p.export(deployed[0].id, format="deploy", out=tmp_path)
    assert (tmp_path / "play.py").read_text() == "mine"


def test_the_report_finds_where_a_policy_fails(tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    (reward := tmp_path / "reward.py").write_text(PLAIN)
    ppo = SMALL | {"learning_rate": 0}  # so it stands on its servos
    summary, of = p2p.train(env=str(write_dog(tmp_path)), reward=reward, steps=256, ppo=ppo), BestPolicy.of
    with pytest.raises(p2p.InputError, match="has no criteria"):
        p2p.export(summary.id, format="robustness", out=tmp_path / "report.md")
    up = {"name": "up", "sentence": "Up.", "measure": "upright", "at_least": 1, "args": {"min_height": 0.8}}
    criteria = Criteria(reading="Stand.", seconds=1.0, criteria=[up])
    monkeypatch.setattr(BestPolicy, "of", lambda *given: replace(of(*given), criteria=criteria))
    sweeps = [
        robustness.Sweep("Weaker", "gains", (0.9, 0.02, 0.01)),
        robustness.Sweep("Late", "delay", (0.02,), "s"),
    ]
    monkeypatch.setattr(robustness, "sweeps", lambda robot: sweeps)
    [report] = p2p.export(summary.id, format="robustness", out=tmp_path / "report.md")
    assert report.read_text().splitlines()[-2:] == [
        "| Weaker | 0.9 times | 0.02 times: 0 of 10 pass | up |",
        "| Late | 0.02 s | not found | |",
    ]
