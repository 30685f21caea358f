"""Jobs in another interpreter, and what trusted code does for them before they are confined."""

import os
import sys
from dataclasses import replace

from tests.conftest import A, B
from tests.scheduler.conftest import PATIENCE, make_job, needs, start


def this_python():
    return sys.executable, {"FROM_RUNTIME": "yes"}


def no_python():
    raise ValueError("It is not installed here.")


def test_a_runtime_gives_the_interpreter_or_the_reason_for_its_lack(scheduler, tmp_path):
    job = make_job(tmp_path, "echo")
    found = scheduler.submit(replace(job, runtime=f"{__name__}:this_python")).result(PATIENCE)
    assert found.result["env"]["FROM_RUNTIME"] == "yes"
    assert "FROM_RUNTIME" not in scheduler.submit(job).result(PATIENCE).result["env"]
    lacking = scheduler.submit(replace(job, runtime=f"{__name__}:no_python")).result(PATIENCE)
    assert (lacking.error_type, lacking.message) == ("NoRuntime", "It is not installed here.")


@needs("files")
def test_a_job_reads_what_its_preparation_grants_and_its_scratch_folder_goes(scheduler, tmp_path):
    (code := tmp_path / "code").mkdir()
    for name in ("granted", "other"):
        (tmp_path / name).write_text(name)
    (code / "preparing.py").write_text(
        "from pathlib import Path\ndef prepare(scratch, spec, beat):\n"
        f"    (scratch / 'copy').write_text(Path('{tmp_path}/other').read_text())\n"
        f"    return [Path('{tmp_path}/granted')]\n"
    )
    places = {"granted": tmp_path / "granted", "other": tmp_path / "other", "copy": ".scratch/copy"}
    attempts = {name: f"Path('{path}').read_text()" for name, path in places.items()}
    job = make_job(tmp_path / "job", "attempt", {"attempts": attempts})
    path = os.pathsep.join([job.profile.env["PYTHONPATH"], str(code)])
    job = replace(job, prepare="preparing:prepare", profile=replace(job.profile, env={"PYTHONPATH": path}))
    assert scheduler.submit(job).result(PATIENCE).result == {"granted": True, "other": False, "copy": True}
    assert not (job.folder / ".scratch").exists()


def test_a_job_that_needs_a_gpu_waits_for_one_that_another_holds(two_gpus, scheduler, tmp_path):
    holder, _ = start(scheduler, make_job(tmp_path / "holder", "until_stopped", gpu_mb=6000))
    waiting = scheduler.submit(make_job(tmp_path / "next", "echo", gpu_mb=6000, waits_for_gpu=True))
    small = scheduler.submit(make_job(tmp_path / "small", "echo", gpu_mb=4000, waits_for_gpu=True))
    assert small.result(PATIENCE).result["env"]["CUDA_VISIBLE_DEVICES"] == A
    assert not waiting.done()
    holder.cancel()
    assert waiting.result(PATIENCE).result["env"]["CUDA_VISIBLE_DEVICES"] == B
    too_large = scheduler.submit(make_job(tmp_path / "large", "echo", gpu_mb=9000, waits_for_gpu=True))
    assert too_large.result(PATIENCE).result["env"]["CUDA_VISIBLE_DEVICES"] == ""
