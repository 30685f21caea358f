"""A session's copy of an environment's code and data, and how to build the environment from it.

Only `make` runs that code. The process that holds the API keys leaves that to `probe.py` and to workers.
"""

import hashlib
import importlib
import json
import os
import site
import subprocess
import sys
import tempfile
import traceback
from contextlib import chdir, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from p2p.envs.errors import EnvError

MANIFEST, FILES = "manifest.json", "files"
PROBE_SECONDS = 300
_INHERITED = ("PATH", "LANG", "LC_ALL", "PYTHONHOME", "PYTHONPATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


@dataclass(frozen=True)
class Manifest:
    """Its paths are those of the originals."""

    cwd: str
    roots: list[str]
    """The entries of `sys.path` from which modules were copied."""
    build_seconds: float = 0.0
    """What one `gymnasium.make` took."""
    in_place: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each file that is read where it is: an installed one, or one named by its full path."""

    @classmethod
    def of(cls, code: Path) -> "Manifest":
        try:
            return cls(**json.loads((code / MANIFEST).read_text("utf-8")))
        except FileNotFoundError as error:
            raise EnvError(
                f"{code}, the session's copy of its environment, is missing. Start a new session."
            ) from error

    def save(self, code: Path) -> None:
        (code / MANIFEST).write_text(json.dumps(asdict(self), indent=2) + "\n", "utf-8")

    def require_unchanged(self) -> None:
        for name, known in self.in_place.items():
            if not Path(name).is_file() or digest(Path(name)) != known:
                raise EnvError(
                    f"{name} has changed or moved since the session began, and the environment reads it "
                    "there. Put it back as it was, or start a new session."
                )


def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def copy_of(path: Path | str, code: Path) -> Path:
    """The copy mirrors whole paths, so that one such as `../assets` still leads to the same file."""
    return code.joinpath(FILES, *Path(os.path.normpath(path)).parts[1:])


def keep_code(env_id: str, kwargs: dict[str, Any], code: Path, packed: Path) -> None:
    """Copies what the environment reads into `code`, and writes its model and description to `packed`."""
    with tempfile.TemporaryDirectory(prefix="p2p-") as home:
        # Like a worker, it gets no keys and no home, so what would fail there fails here first.
        variables = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        variables |= {"HOME": home, "TMPDIR": home, "PYTHONUSERBASE": site.getuserbase()}
        problem = Path(home, "problem.txt")
        paths = (str(path.absolute()) for path in (code, packed, problem))
        command = [sys.executable, "-B", "-P", "-m", "p2p.envs.gym.probe", env_id, json.dumps(kwargs), *paths]
        try:
            done = subprocess.run(
                command, env=variables, input=b"", capture_output=True, timeout=PROBE_SECONDS, check=False
            )
        except subprocess.TimeoutExpired:
            raise EnvError(
                f"{env_id} took over {PROBE_SECONDS} s to import and build. If its module also trains, put "
                'that under `if __name__ == "__main__":`.'
            ) from None
        if problem.exists():
            raise EnvError(problem.read_text("utf-8"))
    if done.returncode or not packed.exists():
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise EnvError(f"{env_id} ended its process, with status {done.returncode}. {last}")


def make(env_id: str, kwargs: dict[str, Any], code: Path | None, count: int = 1) -> list[Any]:
    """`gymnasium.make`, from the copy in `code`, or else from the current folder and `sys.path`."""
    import gymnasium

    from p2p.envs.mujoco.model import quiet

    roots, folder = [Path.cwd()], None
    if code:
        (manifest := Manifest.of(code)).require_unchanged()
        roots, folder = [copy_of(root, code) for root in manifest.roots], copy_of(manifest.cwd, code)
        kwargs = {name: _in_copy(value, code) for name, value in kwargs.items()}
    sys.path[:0] = [str(root) for root in roots if str(root) not in sys.path]
    (module, _, name), before = env_id.partition(":"), set(gymnasium.registry)
    with chdir(folder) if folder else nullcontext(), quiet():
        _import(module)
        try:
            return [gymnasium.make(name, **kwargs) for _ in range(count)]
        except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv) as error:
            own = sorted(set(gymnasium.registry) - before)
            listed = ", ".join(own[:30]) + f" and {len(own) - 30} more" * (len(own) > 30)
            known = f"It registers: {listed}." if own else "It must call gymnasium.register when imported."
            raise EnvError(f"The module {module} does not register {name!r}. {error} {known}") from error
        except Exception as error:
            given = f" with the arguments {kwargs}" * bool(kwargs)
            raise EnvError(f"{env_id} cannot be built{given}. {blame(error)}") from error


def _in_copy(value: Any, code: Path) -> Any:
    copied = isinstance(value, str) and value.startswith("/") and os.access(copy_of(value, code), os.F_OK)
    return str(copy_of(value, code)) if copied else value


def _import(module: str) -> None:
    try:
        importlib.import_module(module)
    except (Exception, SystemExit) as error:
        if not (isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")):
            raise EnvError(f"Importing {module} failed. {blame(error)}") from error
        fix = "Run p2p in the folder that holds it, add that folder to PYTHONPATH, or install it beside p2p."
        raise EnvError(
            f"There is no module {module}. {'Leave out the .py.' if module.endswith('.py') else fix}"
        ) from error


def blame(error: BaseException) -> str:
    """The error, with the last line that is not of Python, Gymnasium or p2p."""
    others = (Path(os.__file__).parent, Path(__file__).parents[2])
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).is_file()
        and "gymnasium" not in Path(frame.filename).parts
        and not any(map(Path(frame.filename).is_relative_to, others))
    ]
    where = f"{frames[-1].filename} line {frames[-1].lineno}, `{frames[-1].line}`: " if frames else ""
    return f"{where}{type(error).__name__}: {error}"
