import ctypes.util
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from p2p.scheduler.sandbox import confinement, grants
from p2p.scheduler.sandbox.confinement import Support, protections
from tests.scheduler.conftest import PATIENCE, TESTS, gone, make_job, needs, start

# A preload that makes its launcher see an older kernel, or no libseccomp.
OLDER_SYSTEM = """
import py_landlock.landlock
from p2p.scheduler.sandbox import confinement
py_landlock.landlock.get_abi_version = lambda: {abi}
confinement.support = lambda: confinement.Support({abi}, "", {seccomp_problem!r})
"""


def needs_abi(abi):
    return pytest.mark.skipif(confinement.support().landlock_abi < abi, reason=f"needs Landlock ABI {abi}")


def allowed(outcome):
    assert outcome.status == "done", outcome
    return {name for name, succeeded in outcome.result.items() if succeeded}


@pytest.fixture(params=["this kernel", "Landlock 1"])
def kernel(request, preload_from):
    """A preload tuple for each system on which everything should hold."""
    if request.param == "this kernel":
        return ()
    return preload_from(OLDER_SYSTEM.format(abi=1, seccomp_problem=""))


@pytest.fixture
def bystander():
    with subprocess.Popen(
        [sys.executable, "-c", "input()"], stdin=subprocess.PIPE, env={"KEY": "x"}
    ) as process:
        yield process.pid
        process.kill()


@pytest.fixture
def network_attempts():
    with (
        tempfile.TemporaryDirectory() as folder,  # short enough for a socket's path
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(f"{folder}/stream", family=socket.AF_UNIX) as unix,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram,
    ):
        udp.bind(("127.0.0.1", 0))
        datagram.bind(f"{folder}/datagram")
        yield {
            "tcp": f"socket.socket().connect({tcp.getsockname()})",
            "udp": f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            "unix": f"socket.socket(socket.AF_UNIX).connect({unix.getsockname()!r})",
            "pair": f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {datagram.getsockname()!r})",
        }


def test_keys_and_proxies_stay_out_of_the_environment(run, preload_from, monkeypatch):
    for name in ("OPENAI_API_KEY", "HTTPS_PROXY", "ANYTHING_ELSE"):
        monkeypatch.setenv(name, "made-up-secret")
    env = run("echo", preload=preload_from(""), env={"EXTRA": "1"}).result["env"]
    assert "made-up-secret" not in env.values()
    assert env["EXTRA"] == env["OMP_NUM_THREADS"] == "1"


@needs("files")
@needs("network")
def test_files_outside_the_folder_are_closed_and_granted_ones_read_only(run, tmp_path, kernel):
    secret, asset = tmp_path / "secret", tmp_path / "asset"
    secret.write_text("secret")
    asset.write_text("asset")
    before = secret.stat()
    attempts = {
        "read asset": "Path('../asset').read_text()",
        "copy asset": "shutil.copy2('../asset', 'copy')",
        "touch own": "Path('new').touch() or Path('new').stat()",
        "write asset": "Path('../asset').write_text('x')",
        "empty asset": "os.open('../asset', os.O_RDONLY | os.O_TRUNC)",
        "read": "Path('../secret').read_text()",
        "list": "os.listdir('..')",
        "create": "Path('../new').write_text('x')",
        "remove": "Path('../secret').unlink()",
        "truncate": "os.truncate('../secret', 0)",
        "touch": "os.utime('../secret')",
        "chown": "os.chown('../secret', os.getuid(), -1)",
        "xattr": "os.setxattr('../secret', 'user.note', b'x')",
        "symlink": "os.symlink('../secret', 'link')",
        "fifo": "os.mkfifo('fifo')",
    }
    outcome = run("attempt", {"attempts": attempts}, read=(asset,), preload=kernel)
    assert allowed(outcome) == {"read asset", "copy asset", "touch own"}

    for code in (
        "os.chmod('../secret', 0o777)",
        "os.utime('../secret', (0, 0))",
        "os.link('../secret', 'l')",
    ):
        run("evaluate", {"code": code}, preload=kernel)
    assert secret.stat() == before
    assert (secret.read_text(), asset.read_text()) == ("secret", "asset")


@needs("files")
def test_the_checkout_root_is_closed_although_it_is_on_the_path(run):
    attempts = {
        "list root": f"os.listdir({str(TESTS.parent)!r})",
        "read root": f"open({str(TESTS.parent / 'pyproject.toml')!r})",
        "import": "__import__('p2p.envs')",
        "run python": "subprocess.run([sys.executable, '-c', 'import json'], check=True)",
    }
    assert allowed(run("attempt", {"attempts": attempts})) == {"import", "run python"}


def test_a_prefix_or_library_path_in_a_home_opens_only_libraries(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "libdriver.so.1").touch()
    (tmp_path / ".env").touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}::.")
    monkeypatch.syspath_prepend(tmp_path)
    opened = [path.name for path in grants.libraries.__wrapped__() if path.is_relative_to(tmp_path)]
    assert opened == ["lib", "libdriver.so.1"]


@needs("files")
@needs("network")
def test_other_processes_are_out_of_reach(run, bystander, kernel):
    attempts = {
        "signal self": "os.kill(os.getpid(), 0)",
        "signal": f"os.kill({bystander}, 0)",
        "environment": f"open('/proc/{bystander}/environ').read()",
        "limits": f"__import__('resource').prlimit({bystander}, 0, (1, 1))",
    }
    assert allowed(run("attempt", {"attempts": attempts}, preload=kernel)) == {"signal self"}


@needs("network")
def test_no_kind_of_socket_works(run, network_attempts):
    assert allowed(run("attempt", {"attempts": network_attempts})) == set()


@needs("network")
def test_a_rendering_job_gets_unix_sockets_only(run, network_attempts):
    assert allowed(run("attempt", {"attempts": network_attempts}, gl=True)) == {"unix"}


@needs_abi(4)
def test_without_seccomp_landlock_still_blocks_tcp(run, network_attempts, preload_from):
    preload = preload_from(OLDER_SYSTEM.format(abi=4, seccomp_problem="missing"))
    assert allowed(run("attempt", {"attempts": network_attempts}, preload=preload)) == {"udp", "unix", "pair"}


@needs_abi(1)
def test_with_no_confinement_a_job_still_runs_and_its_daemon_still_dies(scheduler, preload_from, tmp_path):
    preload = preload_from(OLDER_SYSTEM.format(abi=0, seccomp_problem="missing"))
    handle, pids = start(scheduler, make_job(tmp_path / "job", "daemonise", preload=preload))
    assert os.getsid(pids["daemon"]) != os.getsid(pids["worker"])
    handle.cancel()
    assert handle.result(PATIENCE).status == "cancelled"
    assert gone(pids["daemon"])


@needs("files")
def test_a_failure_to_confine_is_an_error_and_the_entry_never_runs(run, preload_from):
    preload = preload_from("import py_landlock; py_landlock.Landlock.apply = lambda self: 1 / 0")
    metrics = []
    outcome = run("echo", {"emit": [{"ran": True}]}, preload=preload, on_metric=metrics.append)
    assert (outcome.status, metrics) == ("error", [])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_job_inherits_no_descriptors_or_capabilities(scheduler, run, tmp_path):
    other, _ = start(scheduler, make_job(tmp_path / "other", "until_stopped", cores=1))
    assert run("descriptors").result == {"open": [".stack"]}
    other.cancel()
    status = run(
        "evaluate", {"code": "dict(line.split(':', 1) for line in open('/proc/self/status'))"}
    ).result
    assert int(status["CapPrm"], 16) in (0, 2)  # root keeps only CAP_DAC_OVERRIDE
    assert int(status["NoNewPrivs"]) == 1


@pytest.mark.parametrize(
    ("system", "unenforced"),
    [
        (Support(1, "", ""), set()),
        (Support(6, "", "the fix"), {"network"}),
        (Support(4, "", "the fix"), {"network", "lifetime"}),
        (Support(0, "the fix", ""), {"keys", "files"}),
        (Support(0, "the fix", "the fix"), {"keys", "files", "network", "lifetime"}),
    ],
)
def test_what_a_system_cannot_enforce_is_reported_with_its_fix(monkeypatch, system, unenforced):
    monkeypatch.setattr(confinement, "support", lambda: system)
    missing = [protection for protection in protections() if not protection.enforced]
    assert {protection.name for protection in missing} == unenforced
    assert all("the fix" in protection.detail for protection in missing)


def test_the_training_libraries_work_inside(run):
    pytest.importorskip("tensorboard")
    outcome = run("train")
    assert outcome.status == "done", outcome
    assert outcome.result["moved"] == pytest.approx(0.5)  # Adam's first step is its learning rate
    assert outcome.result["threads"] == 2


@pytest.mark.skipif(
    not (ctypes.util.find_library("EGL") and Path("/usr/share/glvnd").exists()), reason="needs EGL"
)
def test_egl_renders_in_a_gl_job(run):
    outcome = run("render", gl=True, env={"MUJOCO_GL": "egl"})
    assert outcome.status == "done", outcome
    assert outcome.result["brightest"] > 0
