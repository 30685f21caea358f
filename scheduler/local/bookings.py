"""Which jobs hold this machine's cores and GPU memory. Each is a locked file, freed if its holder dies."""

import fcntl
import json
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from p2p.scheduler.job import Job
from p2p.scheduler.local.gpus import Gpu, find_gpus

_UNKNOWN_MB = 1 << 20  # a GPU that reports no memory is taken to have room


@dataclass(frozen=True)
class Booking:
    label: str
    cores: int
    gpu: str | None
    """The GPU's UUID."""
    gpu_mb: int
    since: float
    """Unix time."""


@contextmanager
def book(slots_dir: Path, job: Job) -> Iterator[Booking]:
    """Record a job that has its cores, and choose its GPU."""
    gpus = find_gpus() if job.profile.gpu_mb else []
    path = slots_dir / f"{uuid.uuid4().hex}.booking"
    with ExitStack() as held:
        with _locked(slots_dir):
            gpu = choose_gpu(gpus, _live(slots_dir), job.profile.gpu_mb)
            share = job.profile.gpu_mb if gpu else 0
            booking = Booking(job.label or str(job.folder), job.cores, gpu, share, time.time())
            file = held.enter_context(path.open("wb", buffering=0))
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(json.dumps(asdict(booking)).encode())
            held.callback(path.unlink, missing_ok=True)
        yield booking


def choose_gpu(gpus: Sequence[Gpu], booked: Sequence[Booking], wanted_mb: int) -> str | None:
    """The UUID of the GPU with most to spare. Bookings count in full, as a job takes its memory late."""
    spare = {
        gpu.uuid: (_UNKNOWN_MB if gpu.free_mb is None else gpu.free_mb)
        - sum(booking.gpu_mb for booking in booked if booking.gpu == gpu.uuid)
        for gpu in gpus
    }
    return max((name for name in spare if spare[name] >= wanted_mb), key=spare.__getitem__, default=None)


def running(slots_dir: Path) -> list[Booking]:
    """The bookings of all this user's processes, oldest first."""
    if not slots_dir.is_dir():
        return []
    with _locked(slots_dir):
        return sorted(_live(slots_dir), key=lambda booking: booking.since)


@contextmanager
def _locked(slots_dir: Path) -> Iterator[None]:
    with (slots_dir / "bookings.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _live(slots_dir: Path) -> list[Booking]:
    bookings = []
    for path in slots_dir.glob("*.booking"):
        with suppress(FileNotFoundError), path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                with suppress(ValueError):  # a full disk left it empty
                    bookings.append(Booking(**json.load(file)))
            else:
                path.unlink()
    return bookings
