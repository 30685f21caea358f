"""Finds this machine's Isaac Lab, runs `setup_commands` in its interpreter, and caches their results."""

import hashlib
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from p2p.envs.errors import EnvError

SETTING = "P2P_ISAAC_PYTHON"
BUILT = Path(sys.prefix, "isaac", "bin", "python")
"""Where `make isaac` puts one."""
FIX = f"Run `make isaac`, or set {SETTING} to the Python of an Isaac Lab 3 installation."

# Loads this copy of p2p, and nothing else of the folder that holds it.
_BOOTSTRAP = """\
import sys
sys.path.insert(0, sys.argv[1]); import p2p; del sys.path[0]
from p2p.envs.isaac.setup_commands import main; main(*sys.argv[2:])"""
_INHERITED = re.compile(
    r"PATH|HOME|USER|LANG|LC_\w+|PYTHON\w+|LD_LIBRARY_PATH|CUDA_VISIBLE_DEVICES|SSL_CERT_\w+|(?i:\w+_proxy)"
    r"|ISAAC\w*|NEWTON_\w+|OMNI_\w+|P2P_ISAAC_\w+"
)


class NoIsaacLab(EnvError):
    """This machine has none, or its interpreter does not work."""


def configured() -> bool:
    named = os.environ.get(SETTING, "").strip()
    return named.lower() != "none" if named else BUILT.exists()


def interpreter() -> Path:
    if not configured():
        raise NoIsaacLab(f"Isaac Lab is not set up on this machine. {FIX}")
    # Not resolved: a venv's python is a link to one that lacks its packages.
    path = Path(os.path.expanduser(os.environ.get(SETTING, "").strip() or BUILT)).absolute()  # noqa: PTH111
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise NoIsaacLab(f"{SETTING} is {path}, which is not a program. {FIX}")
    return path


def version() -> str:
    """Asking costs a start of Python, without any slow import."""
    python, code = interpreter(), "import importlib.metadata as m; print(m.version('isaaclab'))"
    try:
        reply = subprocess.run([python, "-P", "-c", code], env=_inherited(), capture_output=True, text=True)
    except OSError as error:
        raise NoIsaacLab(f"{python} cannot be run: {error.strerror}. {FIX}") from error
    found = reply.stdout.strip() if reply.returncode == 0 else ""
    if not found:
        raise NoIsaacLab(f"{python} has no Isaac Lab. {FIX}")
    if not found.startswith("3."):
        raise NoIsaacLab(f"{python} has Isaac Lab {found}, and p2p needs version 3. {FIX}")
    return found


def versions() -> dict[str, str]:
    """Empty if this machine has no working Isaac Lab."""
    with suppress(NoIsaacLab):
        return {"isaaclab": version()}
    return {}


def runtime() -> tuple[Path, dict[str, str]]:
    """For the scheduler: the interpreter of Isaac Lab jobs on this machine, and its variables."""
    version()
    return interpreter(), {"P2P_ISAAC_CACHE": str(cache_folder())}


def cache_folder() -> Path:
    named = os.environ.get("P2P_ISAAC_CACHE")
    return Path(named).expanduser().absolute() if named else platformdirs.user_cache_path("p2p") / "isaac"


def kernels() -> Path:
    """Warp's compiled kernels. Only setup commands write here."""
    return cache_folder() / "kernels"


def task_modules() -> list[str]:
    """A person's own modules that register tasks."""
    return os.environ.get("P2P_ISAAC_TASKS", "").replace(",", " ").split()


def run_setup(
    name: str, *arguments: str, python: Path | None = None, beat: Callable[[], None] = lambda: None
) -> Any:
    """Calls a function of `setup_commands`. It runs unconfined, so it must be given no generated code."""
    python = python or interpreter()
    with tempfile.TemporaryDirectory(prefix="p2p-", dir=_made(cache_folder())) as scratch:
        answer, log = Path(scratch, "answer.json"), Path(scratch, "log")
        variables = {"TMPDIR": scratch, "WARP_CACHE_PATH": str(kernels()), "OMP_NUM_THREADS": "1"}
        command = [python, "-P", "-c", _BOOTSTRAP, Path(__file__).parents[3], answer, name, *arguments]
        with log.open("wb") as output:
            child = subprocess.Popen(
                command,  # type: ignore[arg-type]
                env=_inherited() | variables,
                cwd=scratch,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            while child.poll() is None:
                beat()
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.5)
        finally:
            child.kill()
            child.wait()
        if not answer.exists():
            last = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise NoIsaacLab(
                f"Isaac Lab failed in {python}: {last or f'exit code {child.returncode}'}. "
                "docs/isaac.md lists what that interpreter needs."
            )
        reply = json.loads(answer.read_text())
    if "problem" in reply:
        raise EnvError(reply["problem"])
    return reply["answer"]


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise EnvError(f"{folder} cannot be made: {error.strerror}. Set P2P_ISAAC_CACHE.") from error
    return folder


def _inherited() -> dict[str, str]:
    """The variables that Isaac Lab's interpreter is given. No model's key is among them."""
    return {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}


SOURCES = "sources.json"
"""In each result's folder: the files that it was made from, with their sizes and times."""
_VARIABLES = (
    *("ISAACSIM_ASSET_ROOT", "ISAACSIM_ASSET_REGION_PROFILE", "NEWTON_ASSET_DIR"),
    *("P2P_ISAAC_TASKS", "CUDA_VISIBLE_DEVICES"),
)


def cached_setup(command: str, *arguments: str, notice: str) -> Path:
    """The folder that a setup command filled. It is slow, so it reruns only if a source has changed."""
    facts = [_own_code(), str(interpreter()), arguments, [os.environ.get(v) for v in _VARIABLES]]
    folder = cache_folder() / f"{command}-{hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]}"
    if _fresh(folder):
        return folder
    version()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not _fresh(folder):
                logging.getLogger("p2p").warning(notice)
                _fill(folder, command, arguments)
    except OSError as error:
        raise EnvError(f"{folder} cannot be written: {error.strerror}. Set P2P_ISAAC_CACHE.") from error
    return folder


@cache
def _own_code() -> str:
    """Another release may describe a task differently. By content, so that a reinstall costs nothing."""
    here = Path(__file__).parent
    files = [*sorted(here.glob("*.py")), here.parent / "robot.py", here.parent / "hands.py"]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _fill(folder: Path, command: str, arguments: tuple[str, ...]) -> None:
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        sources = run_setup(command, str(draft), *arguments)
        (draft / SOURCES).write_text(json.dumps({path: _stamp(path) for path in sources}))
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _fresh(folder: Path) -> bool:
    try:
        stamps = json.loads((folder / SOURCES).read_text())
        return all(_stamp(path) == stamp for path, stamp in stamps.items())
    except (OSError, ValueError):
        return False


def _stamp(path: str) -> list[int]:
    status = Path(path).stat()
    return [status.st_size, status.st_mtime_ns]
