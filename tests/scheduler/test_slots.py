import os
import subprocess
import sys

import pytest

from p2p.scheduler.job import Job
from p2p.scheduler.local import LocalScheduler
from p2p.scheduler.slots import default_folder
from tests.scheduler.conftest import PATIENCE, make_job, start


def test_two_schedulers_neither_double_book_nor_deadlock(tmp_path):
    sizes = [2, 2, 1, 3, 1, 2, 3, 1]
    with LocalScheduler(tmp_path, cores=3) as first, LocalScheduler(tmp_path, cores=3) as second:
        handles = [
            (first, second)[index % 2].submit(make_job(tmp_path / str(index), "interval", cores=cores))
            for index, cores in enumerate(sizes)
        ]
        spans = [handle.result(PATIENCE).result for handle in handles]
    for span in spans:
        busy = [other["began"] <= span["began"] < other["ended"] for other in spans]
        assert sum(cores for cores, running in zip(sizes, busy, strict=True) if running) <= 3


def test_jobs_that_fit_run_together_and_one_without_cores_never_waits(scheduler, run, tmp_path):
    handles = [start(scheduler, make_job(tmp_path / name, "until_stopped", cores=1))[0] for name in "ab"]
    assert run("echo", cores=0).status == "done"
    scheduler.cancel_all()
    assert [handle.result(PATIENCE).status for handle in handles] == ["cancelled"] * 2


def test_a_small_job_does_not_overtake_a_large_one(scheduler, tmp_path):
    holder, _ = start(scheduler, make_job(tmp_path / "holder", "until_stopped", cores=1))
    large = scheduler.submit(make_job(tmp_path / "large", "interval", cores=2))
    small = scheduler.submit(make_job(tmp_path / "small", "interval", cores=1))
    holder.stop()
    assert large.result(PATIENCE).result["ended"] < small.result(PATIENCE).result["began"]


def test_a_queued_job_can_be_stopped_and_its_time_limit_has_not_begun(scheduler, tmp_path):
    holder, _ = start(scheduler, make_job(tmp_path / "holder", "until_stopped", cores=2))
    stopped = scheduler.submit(make_job(tmp_path / "stopped", "echo", cores=1))
    limited = scheduler.submit(make_job(tmp_path / "limited", "echo", cores=1, seconds=1.5))
    stopped.stop()
    assert stopped.result(PATIENCE).status == "cancelled"
    with pytest.raises(TimeoutError):
        limited.result(1.6)
    holder.stop()
    assert limited.result(PATIENCE).status == "done"


def test_a_job_that_can_never_run_is_refused_at_once(scheduler, tmp_path):
    with pytest.raises(ValueError, match=r"wants 3 cores.* has 2"):
        scheduler.submit(make_job(tmp_path, "echo", cores=3))
    with pytest.raises(ValueError, match="module:function"):
        scheduler.submit(Job(tmp_path, "module.function", {}))
    with pytest.raises(TypeError, match="JSON"):
        scheduler.submit(make_job(tmp_path, "echo", {"value": object()}))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_the_default_core_count_honours_affinity(tmp_path):
    code = (
        "import os, pathlib; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from p2p.scheduler.local import LocalScheduler; print(LocalScheduler(pathlib.Path()).cores)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "1\n"


def test_slots_do_not_move_with_the_store(tmp_path, monkeypatch):
    before = default_folder()
    monkeypatch.setenv("P2P_HOME", str(tmp_path))
    assert default_folder() == before
