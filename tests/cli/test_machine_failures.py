"""A disk that is really full or read-only, closed pipes, and a system that p2p does not run on."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import p2p
from tests.cli.conftest import COMMAND
from tests.console.helpers import unpack_balancer
from tests.loop.conftest import ENV
from tests.scheduler.conftest import wait_until

TRAIN = ("train", "--env", ENV, "--reward", "stock", "--cores", "1", "--set", "n_envs=16", "--json")


class Disk:
    """A small tmpfs in a mount namespace of its own, with the store on it."""

    def __init__(self, path, pid):
        as_user = ["--user", "--preserve-credentials"] * bool(os.getuid())
        self.enter = ["nsenter", f"--target={pid}", "--mount", *as_user, f"--wd={Path.cwd()}"]
        self.path, self.from_outside = path, Path(f"/proc/{pid}/root{path}")

    def start(self, *arguments):
        command = [*self.enter, *COMMAND, *map(str, arguments)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def p2p(self, *arguments):
        return ended(self.start(*arguments))

    @contextmanager
    def full(self):
        with suppress(OSError), (self.from_outside / "filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(bytes(1 << 20))
        yield
        (self.from_outside / "filler").unlink()

    @contextmanager
    def read_only(self):
        subprocess.run([*self.enter, "mount", "-o", "remount,bind,ro", self.path], check=True)
        yield


def ended(process):
    out, err = process.communicate(timeout=300)
    assert "Traceback" not in err and "Exception" not in err, err
    return process.returncode, out, err


@pytest.fixture
def disk(tmp_path, monkeypatch):
    (path := tmp_path / "disk").mkdir()
    monkeypatch.setenv("P2P_HOME", str(path / "home"))
    monkeypatch.setenv("MUJOCO_GL", "disable")
    unshare = ["unshare", "--mount", *["--map-root-user"] * bool(os.getuid())]
    hold = 'mount -t tmpfs -o size=16m tmpfs "$0" && echo mounted && exec cat'
    with subprocess.Popen(
        [*unshare, "sh", "-c", hold, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        if not holder.stdout.readline():
            pytest.skip("This system allows no mount namespace.")
        yield Disk(path, holder.pid)


def test_a_disk_that_fills_up_stops_training_with_the_cause_and_resume_goes_on(disk):
    process = disk.start(*TRAIN, "--steps", "30000")
    wait_until(lambda: any(path.stat().st_size for path in disk.from_outside.rglob("metrics.jsonl")))
    with disk.full():
        code, out, _ = ended(process)
        assert (code, json.loads(out)["status"]) == (1, "failed")
        assert "space" in json.loads(disk.p2p("show", "last", "--json")[1])["reason"]

    code, out, _ = disk.p2p("resume", "last", "--json")
    assert (code, json.loads(out)["status"]) == (0, "trained")
    assert json.loads(out)["env_steps"] > 30000


@pytest.mark.parametrize(("failure", "cause"), [(Disk.full, "space"), (Disk.read_only, "writ")])
def test_a_store_that_cannot_be_written_says_why_and_still_exports(disk, tmp_path, failure, cause):
    unpack_balancer(tmp_path / "earlier")
    subprocess.run([*disk.enter, "cp", "-r", tmp_path / "earlier", disk.path / "home"], check=True)
    [before] = json.loads(disk.p2p("list", "--json")[1])
    with failure(disk):
        for command in (("rename", "last", "A title"), ("fork", "last")):
            code, _, err = disk.p2p(*command)
            assert (code, cause in err) == (2, True), err
        assert json.loads(disk.p2p("list", "--json")[1]) == [before]
        assert disk.p2p("export", "last", "--format", "onnx", "--out", tmp_path / "policy.onnx")[0] == 0
        check = "from p2p import health; print(health._try('store', health._store).status)"
        assert subprocess.check_output([*disk.enter, sys.executable, "-c", check], text=True) == "error\n"


def test_the_python_api_raises_its_own_error(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "unplugged"))
    with pytest.raises(p2p.MachineError, match="unplugged"):
        p2p.run("keep the pole balanced", env=ENV)


def program(*arguments, **streams):
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run([*COMMAND, *arguments], text=True, env=buffered, **streams)


@contextmanager
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        yield pipe


def test_output_that_nobody_reads_ends_quietly_and_output_with_no_room_is_an_error():
    with closed_pipe() as pipe:
        assert program("envs", ENV, stdout=pipe).stderr == ""
    with Path("/dev/full").open("w") as full:
        ran = program("envs", ENV, stdout=full)
    [line] = ran.stderr.splitlines()
    assert (ran.returncode, "No space left" in line) == (2, True)


def test_training_goes_on_when_nobody_reads_its_progress(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    with closed_pipe() as pipe:
        ran = program(*TRAIN, "--steps", "1", stderr=pipe)
    assert (ran.returncode, json.loads(ran.stdout)["status"]) == (0, "trained")


def test_on_windows_commands_and_functions_point_to_wsl():
    as_on_windows = """
import sys, pydantic, rich.console, rich.progress, typer
sys.modules.update(fcntl=None, resource=None)
import p2p, p2p.cli.app
sys.platform, sys.argv = "win32", ["p2p", "doctor"]
try:
    p2p.run
except p2p.InputError as error:
    print(error)
p2p.cli.app.main()
"""
    ran = subprocess.run([sys.executable, "-c", as_on_windows], capture_output=True, text=True)
    assert (ran.returncode, "WSL" in ran.stdout, "WSL" in ran.stderr) == (2, True, True), ran.stderr


@pytest.mark.parametrize("depth", [300, 20_000])
def test_deeply_nested_json_is_refused(cli, tmp_path, depth):
    nested = '{"default_camera_config": ' + "[" * depth + "]" * depth + "}"
    code, _, err = cli(*TRAIN, "--steps", "1", "--env-kwargs", nested)
    assert (code, "nested" in err) == (2, True)
    (tmp_path / "criteria.json").write_text(nested)
    code, _, err = cli("run", "stand", "--env", ENV, "--criteria", tmp_path / "criteria.json")
    assert (code, "criteria.json" in err) == (2, True)
    value = []
    for _ in range(depth):
        value = [value]
    with pytest.raises(p2p.InputError, match="nested"):
        p2p.train(env=ENV, reward="stock", ppo={"net_arch": value})


@pytest.mark.parametrize("command", [(), ("run",), ("nodes",), ("sweeps", "list")], ids=" ".join)
def test_help_gives_a_flag_no_value(cli, command):
    code, out, _ = cli(*command, "--help")
    assert (code, "--help" in out, "bool" in out) == (0, True, False)
