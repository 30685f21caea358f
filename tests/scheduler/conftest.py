import itertools
import time
from pathlib import Path

import psutil
import pytest

from p2p.scheduler.job import Job, Profile
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.scheduler.sandbox.confinement import protections

TESTS = Path(__file__).parents[1]
PATIENCE = 60


def make_job(folder, entry, spec=None, *, cores=0, preload=(), read=(), env=None, **limits):
    """A job that runs a function of entries.py."""
    profile = Profile(read=(TESTS, *read), env={"PYTHONPATH": str(TESTS.parent), **(env or {})}, **limits)
    return Job(folder, f"tests.scheduler.entries:{entry}", spec or {}, profile, cores, preload)


def needs(name):
    protection = next(protection for protection in protections() if protection.name == name)
    return pytest.mark.skipif(not protection.enforced, reason=protection.detail)


def wait_until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def marked_line(marker):
    """The number of the line of entries.py that ends in `# marker`."""
    lines = Path(__file__).with_name("entries.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"# {marker}"))


def start(scheduler, job):
    """Submit a job and wait for its first metric."""
    metrics = []
    handle = scheduler.submit(job, metrics.append)
    wait_until(lambda: metrics or handle.done())
    assert metrics, handle.result()
    return handle, metrics[0]


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with LocalScheduler(tmp_path_factory.mktemp("slots"), cores=2) as scheduler:
        yield scheduler


@pytest.fixture
def run(scheduler, tmp_path):
    """Runs an entry to its end in `tmp_path/job`."""

    def run(entry, spec=None, *, on_metric=None, **options):
        return scheduler.submit(make_job(tmp_path / "job", entry, spec, **options), on_metric).result(
            PATIENCE
        )

    return run


@pytest.fixture
def preload_from(tmp_path, monkeypatch):
    """Turns source into a preload tuple, which gives it a launcher of its own."""
    folder = tmp_path / "preloads"
    folder.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder))

    def preload_from(source):
        name = f"preload_{next(_preloads)}"
        (folder / f"{name}.py").write_text(source)
        return (name,)

    return preload_from


_preloads = itertools.count()
