import os
import subprocess
import sys

import pytest

from p2p.scheduler.job import Job
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.scheduler.local.slots import default_folder
from p2p.scheduler.survey import Software, survey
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
        "from p2p.scheduler.local.scheduler import LocalScheduler; "
        "print(LocalScheduler(pathlib.Path()).cores)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "1\n"


V2 = "/ {} rw shared:4 - cgroup2 cgroup2 rw"
V1 = "/ {} rw - cgroup cgroup rw,cpu,cpuacct"
PERIOD = {"cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "mount", "files", "cores"),
    [
        ("0::/", V2, {"cpu.max": "200000 100000"}, 2),
        ("0::/", V2, {"cpu.max": "max 100000"}, 64),
        ("0::/", V2, {"cpu.max": "10000 100000"}, 1),
        ("0::/", V2, {"cpu.max": "125000 50000"}, 3),
        ("0::/", V2, {"cpu.max": "9900000 100000"}, 64),
        ("0::/pod/a:b/job", V2, {"pod/cpu.max": "300000 100000", "pod/a:b/cpu.max": "800000 100000"}, 3),
        ("0::/mine", V2, {"other/cpu.max": "100000 100000"}, 64),
        ("0::/../outside", V2, {"cpu.max": "100000 100000"}, 64),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/a/b\n0::/",
            V1,
            {"a/cpu.cfs_quota_us": "400000", "a/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("2:cpu,cpuacct:/", V1, {"cpu.cfs_quota_us": "-1"} | PERIOD, 64),
        ("2:cpu,cpuacct:/docker/1", "/docker/1" + V1[1:], {"cpu.cfs_quota_us": "200000"} | PERIOD, 2),
    ],
)
def test_the_core_count_honours_cgroup_quotas(tmp_path, monkeypatch, groups, mount, files, cores):
    escaped = str(tmp_path / "sys fs").replace(" ", r"\040")
    files = {f"sys fs/{name}": content for name, content in files.items()}
    for name, content in (
        files | {"cgroup": groups, "mountinfo": f"36 27 0:32 {mount.format(escaped)}"}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr("p2p.scheduler.local.slots._PROC", tmp_path, raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    assert LocalScheduler(tmp_path / "slots").cores == survey(Software()).cores == cores


def test_slots_do_not_move_with_the_store(tmp_path, monkeypatch):
    before = default_folder()
    monkeypatch.setenv("P2P_HOME", str(tmp_path))
    assert default_folder() == before
