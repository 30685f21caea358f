"""The process that `keep_code` starts. It copies the files that an environment reads, and tries the copy."""

import json
import multiprocessing
import os
import shutil
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco

from p2p.envs.errors import EnvError
from p2p.envs.gym.code import Manifest, blame, copy_of, digest, make
from p2p.envs.gym.describe import check, describe, exercise
from p2p.envs.mjcf.pack import pack
from p2p.envs.mujoco.model import quiet

MOST_MB = 500
SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/lib", "/usr/share")
LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"), str(Path(__file__).parents[2]))


def main(env_id: str, kwargs: dict[str, Any], code: Path, packed: Path) -> None:
    # A module is imported once in a process, so the original gets one of its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        originals = pool.submit(_copy_files, env_id, kwargs, code).result()
    os.chdir(Path.home())
    manifest, read = Manifest.of(code), _watch_reads()
    with _blamed(env_id):
        (env,) = make(env_id, kwargs, code)
        file = _model_file(env_id, env, copy_of(manifest.cwd, code))
        with quiet():
            spec = mujoco.MjSpec.from_file(str(file))
        describe(env_id, env, spec, _notes(originals, manifest.roots)).store_in(spec)
    pack(spec, packed)
    modules = _imported()
    used = {*read, *modules.values(), *_model_files(file)}
    packages = {name.partition(".")[0] for name in (env_id.partition(":")[0], type(env.unwrapped).__module__)}
    installed = {path for name, path in modules.items() if name.partition(".")[0] in packages - {"gymnasium"}}
    in_place = (used & originals) | {path for path in (*installed, *_model_files(file)) if _installed(path)}
    started = time.monotonic()
    make(env_id, kwargs, code)  # again, now that all is imported
    seconds, digests = time.monotonic() - started, {str(path): digest(path) for path in sorted(in_place)}
    replace(manifest, build_seconds=seconds, in_place=digests).save(code)


def _copy_files(env_id: str, kwargs: dict[str, Any], code: Path) -> set[Path]:
    """Returns the originals."""
    cwd, ours, read = Path.cwd(), _imported(), _watch_reads()
    with _blamed(env_id):
        (env,) = make(env_id, kwargs, None)
        check(env_id, env)
        exercise(env_id, env)
    modules = {name: path for name, path in _imported().items() if name not in ours and not _installed(path)}
    files, roots = {*modules.values(), *_model_files(_model_file(env_id, env, cwd))}, set()
    for name, path in modules.items():
        is_package = path.stem == "__init__"
        if (path.parent.name if is_package else path.name.partition(".")[0]) == name.rpartition(".")[2]:
            roots.add(str(path.parents[name.count(".") + is_package]))
        if is_package:  # a function may import more of it later
            files.update(_visible(path.parent.rglob("*.py"), path.parent))
    outside = (*SYSTEM, tempfile.gettempdir())
    data = (path for path in read if path.is_file() and not any(map(path.is_relative_to, outside)))
    files.update(path for path in _visible(data, cwd) if path.suffix not in (".env", ".pyc"))
    files = {path for path in files if not _installed(path)}
    if sum(path.stat().st_size for path in files) > MOST_MB * 1e6:
        raise EnvError(f"{env_id} reads over {MOST_MB} MB, too much to copy. Install its package beside p2p.")
    copy_of(cwd, code).mkdir(parents=True, exist_ok=True)
    for path in files:
        copy_of(path, code).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy_of(path, code))
    order = {root: sys.path.index(root) if root in sys.path else len(sys.path) for root in sorted(roots)}
    Manifest(str(cwd), sorted(order, key=order.__getitem__)).save(code)
    return files


def _notes(copied: set[Path], roots: list[str]) -> list[str]:
    def shown(path: Path) -> str:
        root = max(filter(path.is_relative_to, roots), key=len, default=path.parent)
        first, *rest = path.relative_to(root).parts
        return f"files of {first}/" if rest else first

    names = sorted({*map(shown, copied)})
    listed = ", ".join(names[:12]) + f" and {len(names) - 12} more" * (len(names) > 12)
    return [f"A session keeps a copy of {listed}."] if names else []


@contextmanager
def _blamed(env_id: str) -> Iterator[None]:
    try:
        with quiet():
            yield
    except EnvError:
        raise
    except Exception as error:
        raise EnvError(f"{env_id} failed when it was tried. {blame(error)}") from error


def _watch_reads() -> set[Path]:
    """From now on, it gains each file that Python opens to read."""
    read: set[Path] = set()

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_ACCMODE:
            read.add(_whole(os.fsdecode(arguments[0])))

    sys.addaudithook(hook)
    return read


def _whole(path: Path | str) -> Path:
    """Links stay as they are, since the code goes by the names that it knows."""
    return Path(os.path.normpath(Path(path).absolute()))


def _imported() -> dict[str, Path]:
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in [*sys.modules.items()]}
    return {name: _whole(file) for name, file in files.items() if file and Path(file).is_file()}


def _installed(path: Path) -> bool:
    """Workers can read it where it is."""
    return bool({"site-packages", "dist-packages"} & {*path.parts}) or any(
        map(path.is_relative_to, LIBRARIES)
    )


def _visible(paths: Iterable[Path], folder: Path) -> Iterator[Path]:
    """Keys are kept in hidden files, which a reward must not be able to read."""
    for path in paths:
        if not any(
            part.startswith(".") for part in path.relative_to(os.path.commonpath([path, folder])).parts
        ):
            yield path


def _model_file(env_id: str, env: Any, cwd: Path) -> Path:
    file = _whole(cwd / (getattr(env.unwrapped, "fullpath", None) or ""))
    if not file.is_file() or file.is_relative_to(tempfile.gettempdir()):
        raise EnvError(
            f"{env_id} builds its model from a string or a temporary file, and p2p needs a lasting one to "
            "describe and draw it. Save the XML beside the code, and give MujocoEnv that path, or set "
            "`self.fullpath` to it."
        )
    return file


def _model_files(main: Path) -> set[Path]:
    """With its includes and assets, which MuJoCo reads without Python."""
    files, names, folders, waiting = {main}, set(), {""}, [main]
    while waiting:
        try:
            elements = list(ElementTree.parse(waiting.pop()).iter())
        except ElementTree.ParseError:  # an archive, or XML that only MuJoCo accepts
            continue
        for element in elements:
            names |= {value for key, value in element.items() if key.startswith("file")}
            folders |= {value for key, value in element.items() if key.endswith("dir")}
        homes = {file.parent for file in files if file.suffix == ".xml"} | {main.parent}
        places = {_whole(home / folder / name) for home in homes for folder in folders for name in names}
        found = {path for path in places - files if path.is_file()}
        waiting += [path for path in found if path.suffix == ".xml"]
        files |= found
    return files


if __name__ == "__main__":
    name, arguments, *targets, problem = sys.argv[1:]
    try:
        main(name, json.loads(arguments), *map(Path, targets))
    except EnvError as refusal:
        Path(problem).write_text(str(refusal), "utf-8")
