"""The job's own process: it sheds what it inherited, confines itself, and only then imports the entry."""

import importlib
import importlib.util
import json
import os
import resource
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NoReturn

from p2p.scheduler import files
from p2p.scheduler.job import Job
from p2p.scheduler.sandbox import process, report
from p2p.scheduler.sandbox.confinement import confine
from p2p.scheduler.sandbox.context import JobContext, Pulse, move_into

_MAX_FILE_BYTES = 2 << 30


def work(job: Job, pulse: Pulse, log: int, supervisor: int) -> NoReturn:
    """Called in a fresh fork of the supervisor."""
    try:
        os.setsid()
        process.die_with(supervisor)
        os.dup2(log, 1)
        os.dup2(log, 2)
        process.close_descriptors()
        report.run_and_report(lambda: _run(job, pulse), job.folder)
    finally:
        os._exit(1)


def _run(job: Job, pulse: Pulse) -> dict[str, Any]:
    process.set_limit(resource.RLIMIT_FSIZE, _MAX_FILE_BYTES)
    process.set_limit(resource.RLIMIT_CORE, 0)
    with suppress(OSError):  # if the machine runs out of memory, the kernel should pick the job
        Path("/proc/self/oom_score_adj").write_text("1000")
    move_into(job.folder)
    os.environ.update(job.profile.env)
    sys.path[:0] = filter(None, job.profile.env.get("PYTHONPATH", "").split(os.pathsep))
    spec = json.loads((job.folder / files.SPEC).read_bytes())

    # Finding a package lists the folder above it, which the job may not do. This runs none of its code.
    module, _, function = job.entry.partition(":")
    top = module.partition(".")[0]
    package = None if top in sys.modules else importlib.util.find_spec(top)

    if job.prepare:
        (scratch := job.folder / files.SCRATCH).mkdir()
        granted = resolve_name(job.prepare)(scratch, pulse.beat)
        job = replace(job, profile=replace(job.profile, read=(*job.profile.read, *granted)))

    confine(job.profile, job.folder)

    for name in job.preload:  # loaded already, unless it failed in the launcher: then this reports why
        importlib.import_module(name)
    if package is not None and package.loader is not None:
        sys.modules[top] = importlib.util.module_from_spec(package)
        package.loader.exec_module(sys.modules[top])
    entry = getattr(importlib.import_module(module), function)
    pulse.beat()
    result: dict[str, Any] = entry(JobContext(job.folder, spec, job.profile, pulse, job.cores))
    return result
