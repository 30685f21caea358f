"""Finding tasks, fetching their assets, confining their jobs and placing their trials."""

import itertools
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import p2p
from p2p import nodes
from p2p.benchmarks import isaac_tasks
from p2p.envs.catalog import Env
from p2p.envs.errors import EnvError
from p2p.envs.isaac import install
from p2p.errors import InputError
from p2p.nodes.placement import scheduler_for
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.store.request import Request
from tests.cli.conftest import cli, home  # noqa: F401 - fixtures
from tests.isaac.server import serving
from tests.scheduler.hosts import needs_sshd, ssh_hosts

SHORT = "EPISODE_SECONDS = 0.1\ndef reward(s, p, mem): return {'up': -s.tilt('poles')}\n"
# It reads and writes only what the test has set up, and connects to nothing.
CONFINED = """
import os, socket, pathlib
def refused(attempt):
    try: attempt()
    except PermissionError: return 1.0
    return 0.0
PARAMS = {{
    "read": refused(pathlib.Path({secret!r}).read_text),
    "kernels": refused(lambda: pathlib.Path({kernels!r}, "left").write_text("")),
    "assets": refused(lambda: pathlib.Path(os.environ["P2P_ISAAC_TASK_FOLDER"], "left").write_text("")),
    "socket": refused(socket.socket),
    "key": float("OPENAI_API_KEY" not in os.environ),
    "threads": float(len(os.listdir("/proc/self/task")) == 1),
    "cuda_can_start": float(__import__("warp")._src.context.runtime is None),
}}
def reward(s, p, mem): return {{"up": -s.tilt("poles")}}
"""


def test_envs_lists_the_registry_with_reasons(cli):  # noqa: F811
    code, out, _ = cli("envs", "--json")
    listed = {task["id"]: task for task in json.loads(out) if "workflow" in task}
    assert (code, len(listed)) == (0, 141)
    assert listed["Own-Crate-v0"] == {"id": "Own-Crate-v0", "workflow": "manager-based", "problem": ""}
    assert listed["Isaac-Ant-Direct"]["workflow"] == "direct"
    assert "Not usable. Each has several agents" in cli("envs")[1]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Isaac-Ant-Direct-v0", "Isaac-Ant-Direct"),
        ("Isaac-Velocity-Flat-Unitree-Go2-Play-v0", "Isaac-Velocity-Flat-UnitreeGo2"),
        ("Isaac-Velocity-Rough-Anymal-C-v0", "IsaacContrib-Velocity-Rough-AnymalC"),
        ("Isaac-Repose-Cube-Allegro-Direct-v0", "Isaac-Reorient-Cube-Allegro-Direct"),
        ("Isaac-Franka-Cabinet-Direct-v0", "Isaac-Open-Drawer-Franka-Direct"),
        ("Isaac-Dexsuite-Kuka-Allegro-Lift-v0", "Isaac-Lift-KukaAllegro"),
        ("Isaac-Dexsuite-Kuka-Allegro-Reorient-Play-v0", "Isaac-Reorient-KukaAllegro"),
    ],
)
def test_ids_of_isaac_lab_2_resolve(old, new):
    assert Env.named(old).id == new


def test_a_task_that_became_a_preset_resolves_with_it():
    assert Env.named("Isaac-Reach-Franka-IK-Rel-v0", {"presets": "minimal"}) == Env(
        "Isaac-Reach-Franka", {"presets": "diffik,minimal"}
    )
    assert Env.named("Isaac-Cartpole-Showcase-Dict-Box-Direct-v0").kwargs == {"presets": "dict_box"}


def test_every_id_of_isaac_lab_2_is_known_but_those_with_no_successor():
    unknown = set()
    for line in Path(__file__).with_name("ids_of_isaac_lab_2.txt").read_text().splitlines()[1:]:
        for pieces in itertools.product(*(piece.split(",") for piece in re.split("[{}]", line))):
            try:
                Env.named(f"Isaac-{''.join(pieces)}-Play-v0")
            except EnvError as error:
                unknown |= {"".join(pieces)} if "has no task" in str(error) else set()
    assert unknown == {"Quadcopter-Direct", "Repose-Cube-Allegro-NoVelObs"}


def test_the_census_tells_built_tasks_from_those_that_lack_an_asset_or_are_refused(capsys):
    ids = ["Isaac-Cartpole", "Isaac-Velocity-Flat-H1", "IsaacContrib-Lift-Cube-Franka"]
    assert isaac_tasks.main(ids) == 0
    built, lacking, refused = capsys.readouterr().out.splitlines()[2:]
    assert built == "| built | 1 | Isaac-Cartpole |"
    assert "Isaac-Velocity-Flat-H1 (h1_minimal.usd)" in lacking
    assert "only on PhysX" in refused


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("Isaac-Cart-Double-Pendulum-Direct-v0", "Isaac-Pendulum-MARL-Direct has several agents"),
        ("Isaac-Cartpole-RGB-Camera-Direct-v0", "observes through a camera"),
        ("Isaac-Factory-PegInsert-Direct-v0", "runs only on PhysX"),
        ("Isaac-Stack-Cube-UR10-Long-Suction-IK-Rel-v0", "suction gripper"),
        ("Isaac-Cartpol", "Did you mean Isaac-Cartpole?"),
    ],
)
def test_a_task_that_cannot_be_driven_says_why(name, words):
    with pytest.raises(EnvError, match=words):
        Env.named(name)


def test_doctor_trains_in_it():
    [check] = [check for check in p2p.doctor() if check.name == "isaac lab"]
    assert check.status == "ok", check.detail
    assert check.detail.startswith("3.0.0")


def test_a_failed_download_is_a_set_up_fault_before_any_session(cli, tmp_path, monkeypatch):  # noqa: F811
    with serving(tmp_path) as url:
        monkeypatch.setenv("ISAACSIM_ASSET_ROOT", url)
        code, _, err = cli("run", "keep the pole upright", "--env", "Isaac-Cartpole", "--model", "builtin")
    assert code == 2
    assert f"The asset {url}/Isaac/" in err
    assert "404" in err
    assert p2p.sessions() == []


def test_a_reward_runs_confined_on_assets_that_were_fetched_before(tmp_path, monkeypatch):
    with serving(os.environ["ISAACSIM_ASSET_ROOT"]) as url:
        monkeypatch.setenv("ISAACSIM_ASSET_ROOT", url)
        assert p2p.robot("Isaac-Cartpole", {"decimation": 4}).dt == pytest.approx(1 / 30)
    (secret := tmp_path / "secret").write_text("")
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    source = CONFINED.format(secret=str(secret), kernels=f"{os.environ['P2P_ISAAC_CACHE']}/kernels")
    (tmp_path / "reward.py").write_text(source)
    result = p2p.check(tmp_path / "reward.py", env="Isaac-Cartpole", env_kwargs={"decimation": 4})
    assert result.params == dict.fromkeys(result.params, 1.0)
    assert result.terms["up"].std > 0


@needs_sshd
def test_trials_go_only_to_the_node_that_has_isaac_lab(tmp_path, monkeypatch):
    monkeypatch.delenv("P2P_ISAAC_TASKS")  # a node must have these modules too, and this one has none
    (tmp_path / "reward.py").write_text(SHORT)
    arguments = {"env": "Isaac-Cartpole-Direct", "reward": tmp_path / "reward.py", "steps": 1}
    with ssh_hosts(tmp_path, "with", "without") as hosts, LocalScheduler() as local:
        # The node prepares the task for itself, but need not compile every kernel again.
        kernels = hosts["with"].variables["HOME"] + "/.cache/p2p/isaac/kernels"
        shutil.copytree(install.kernels(), kernels, ignore=shutil.ignore_patterns("warm", "*_p*_t[0-9]*"))
        with pytest.raises(InputError, match="is not the Python of an Isaac Lab"):
            nodes.add("with", python=sys.executable, isaac_python=sys.executable)
        fit = nodes.add("with", python=sys.executable, isaac_python=os.environ["P2P_ISAAC_PYTHON"], cores=1)
        assert fit.simulators["isaaclab"] == "3.0.0"
        # Both hosts are this machine, where `make isaac` may have left one to be found.
        nodes.registry.save(
            fit.model_copy(update={"name": "without", "destination": "without", "isaac_python": "none"})
        )
        with pytest.raises(InputError, match="without has no Isaac Lab"):
            p2p.train(nodes=["without"], **arguments)
        notices = []
        with scheduler_for(Request(kind="train", env=arguments["env"]), local, notices.append) as cluster:
            assert cluster.hosts == {"with": 1}
        assert any("without" in notice and "isaaclab is missing there" in notice for notice in notices)
        trained = p2p.train(ppo={"n_envs": 8}, **arguments)
        assert trained.status == "trained"
        assert any(f"{trained.id}/trials/1.1: done" in line for line in nodes.log("with"))
        assert any(not mark.suffix for mark in Path(kernels, "warm").iterdir())
        assert not list(hosts["with"].scratch.glob("p2p-*"))
