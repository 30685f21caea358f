"""Warp's compiled kernels, which take minutes to make, and which no generated code may write."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout


def copy_kernels(
    cache: Path, mark: Path, compile_all: Callable[[], object], scratch: Path, beat: Callable[[], None]
) -> None:
    """Gives a job that is about to be confined its own copy of the machine's `cache`.

    Unless the file `mark` exists, `compile_all` runs first. It is to fill the cache, and to make that file.
    """
    # Not the job's folder, where a reward may have left files that the unconfined compiler would read.
    os.environ["HOME"] = tempfile.tempdir = str(scratch)
    mark.parent.mkdir(parents=True, exist_ok=True)
    while not mark.exists():
        beat()
        with suppress(Timeout), FileLock(mark.with_suffix(".lock"), timeout=1):
            if not mark.exists():
                compile_all()
            break
    # Some kernels depend on the number of envs. A job compiles those into its copy, where they harm no other.
    unneeded = shutil.ignore_patterns("*.cpp", "*.cu", "*_p[0-9]*_t[0-9]*", mark.parent.name)
    shutil.copytree(cache, scratch / "kernels", ignore=unneeded, copy_function=shutil.copyfile)
    os.environ["WARP_CACHE_PATH"] = str(scratch / "kernels")
