"""Keeps what errands report, since each takes from seconds to minutes."""

import hashlib
import json
import logging
import os
import shutil
from functools import cache
from pathlib import Path

from filelock import FileLock

from p2p.envs.errors import EnvError
from p2p.envs.isaac import install

SOURCES = "sources.json"
"""In each answer's folder: the files that it was made from, with their sizes and times."""
_VARIABLES = (
    *("ISAACSIM_ASSET_ROOT", "ISAACSIM_ASSET_REGION_PROFILE", "NEWTON_ASSET_DIR"),
    *("P2P_ISAAC_TASKS", "CUDA_VISIBLE_DEVICES"),
)


def answer(errand: str, *arguments: str, notice: str) -> Path:
    """The folder that the errand filled. It runs again once any of its sources has changed."""
    facts = [_own_code(), str(install.interpreter()), arguments, [os.environ.get(v) for v in _VARIABLES]]
    folder = install.cache() / f"{errand}-{hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]}"
    if _fresh(folder):
        return folder
    install.version()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not _fresh(folder):
                logging.getLogger("p2p").warning(notice)
                _fill(folder, errand, arguments)
    except OSError as error:
        raise EnvError(f"{folder} cannot be written: {error.strerror}. Set P2P_ISAAC_CACHE.") from error
    return folder


@cache
def _own_code() -> str:
    """Another release may describe a task differently. By content, so that a reinstall costs nothing."""
    here = Path(__file__).parent
    files = [*sorted(here.glob("*.py")), here.parent / "robot.py"]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _fill(folder: Path, errand: str, arguments: tuple[str, ...]) -> None:
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        sources = install.run_errand(errand, str(draft), *arguments)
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
