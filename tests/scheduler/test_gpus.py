import os
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from p2p.scheduler.job import Profile
from p2p.scheduler.local import bookings
from p2p.scheduler.local.gpus import Gpu, find_gpus, parse, visible
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.scheduler.sandbox import grants
from tests.conftest import TWO_GPUS, A, B
from tests.scheduler.conftest import PATIENCE, make_job, needs, start


def test_the_documented_format_is_read_with_its_gaps_and_warnings():
    text = f"Unable to determine the handle\r\n3, {A}, GB10, [N/A], [N/A], [Not Supported]\r\n"
    assert parse(TWO_GPUS + text) == [
        Gpu(0, A, "NVIDIA GeForce RTX 4090", 24564, 5000, 87),
        Gpu(1, B, "NVIDIA RTX A4000", 16376, 7000, 0),
        Gpu(3, A, "GB10", None, None, None),
    ]
    assert parse("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.") == []


@pytest.mark.parametrize(
    ("setting", "indices"),
    [(None, [0, 1]), ("", []), ("-1", []), ("1, 0", [1, 0]), ("GPU-9f", [1]), ("1,7,0", [1]), ("GPU-", [])],
)
def test_cuda_visible_devices_limits_the_choice(setting, indices):
    assert [gpu.index for gpu in visible(parse(TWO_GPUS), setting)] == indices


def test_a_machine_without_the_driver_has_no_gpus(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_gpus() == []


@given(st.lists(st.integers(0, 9000), max_size=4), st.lists(st.integers(1, 5000), max_size=12))
def test_bookings_never_pass_a_gpus_free_memory(free, wants):
    gpus, booked = [Gpu(i, f"GPU-{i}", "", 9000, mb, 0) for i, mb in enumerate(free)], []

    def spare(gpu):
        return gpu.free_mb - sum(booking.gpu_mb for booking in booked if booking.gpu == gpu.uuid)

    for wanted in wants:
        chosen = bookings.choose_gpu(gpus, booked, wanted)
        assert (chosen is None) == all(spare(gpu) < wanted for gpu in gpus)
        booked.append(bookings.Booking("", 1, chosen, wanted, 0))
    assert all(spare(gpu) >= 0 for gpu in gpus)


def test_two_schedulers_share_gpus_by_free_memory_and_a_job_without_room_sees_none(two_gpus, tmp_path):
    def seen_by_next(scheduler):
        outcome = scheduler.submit(make_job(tmp_path / "echo", "echo", gpu_mb=4000)).result(PATIENCE)
        return outcome.result["env"]["CUDA_VISIBLE_DEVICES"]

    with LocalScheduler(tmp_path / "slots") as first, LocalScheduler(tmp_path / "slots") as second:
        assert seen_by_next(second) == B
        holder, _ = start(first, make_job(tmp_path / "one", "until_stopped", gpu_mb=4000))
        assert seen_by_next(second) == A
        start(second, make_job(tmp_path / "two", "until_stopped", gpu_mb=4000))
        assert [booking.gpu for booking in first.running()] == [B, A]
        assert seen_by_next(first) == ""
        holder.cancel()
        holder.wait()
        assert seen_by_next(first) == B


def test_the_booking_of_a_killed_process_lapses(tmp_path):
    code = (
        "import os, pathlib; from p2p.scheduler import job; from p2p.scheduler.local import bookings\n"
        "here = pathlib.Path()\n"
        "with bookings.book(here, job.Job(here, 'a:b', {})): os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path)
    assert list(tmp_path.glob("*.booking"))
    assert bookings.running(tmp_path) == []


def test_only_a_job_with_a_gpu_is_granted_the_devices(monkeypatch):
    monkeypatch.setattr(grants.Path, "glob", lambda folder, pattern: [folder / pattern])
    assert grants.Path("/dev/nvidia*") in grants.devices(Profile(gpu_mb=1))
    assert grants.devices(Profile()) == [grants.Path(os.devnull)]


@needs("files")
@needs("network")
@pytest.mark.parametrize("gpu_mb", [1000, 99_000])
def test_a_gpu_job_can_do_what_cuda_needs_and_still_reaches_nobody(two_gpus, run, gpu_mb):
    name = f"\\0p2p-test-{os.getpid()}"
    cuda = {
        "name a thread": "Path(f'/proc/self/task/{os.getpid()}/comm').write_text('cuda')",
        "share memory": "os.memfd_create('cuda')",
        "listen": f"socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET).bind('{name}-own')",
    }
    others = {
        "connect": f"socket.socket(socket.AF_UNIX).connect('{name}')",
        "datagram": "socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)",
        "tcp": "socket.socket()",
    }
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name.replace("\\0", "\0"))
        server.listen()
        allowed = run("attempt", {"attempts": cuda | others}, gpu_mb=gpu_mb).result
    assert allowed == dict.fromkeys(cuda, gpu_mb == 1000) | dict.fromkeys(others, False)
