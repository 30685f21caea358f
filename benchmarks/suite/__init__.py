"""The bundled suites of intents, and a reference check for each that shares no code with the judges."""

from importlib.resources import files
from pathlib import Path

from p2p.benchmarks.suite import acrobatics, balance, gait, pose, reaching, sequence, style
from p2p.benchmarks.suite.check import ReferenceCheck, ReferenceResult

__all__ = ["CATEGORIES", "REFERENCES", "SUITES", "ReferenceCheck", "ReferenceResult", "reference"]

_FOLDER = Path(str(files(__name__)))
SUITES: dict[str, Path] = {"full": _FOLDER / "suite.csv", "quick": _FOLDER / "quick.csv"}
_MODULES = (gait, style, pose, balance, acrobatics, sequence, reaching)
CATEGORIES = frozenset(module.__name__.rpartition(".")[2] for module in _MODULES)
REFERENCES = tuple(
    value for module in _MODULES for value in vars(module).values() if isinstance(value, ReferenceCheck)
)


def reference(env_id: str, instruction: str) -> ReferenceCheck | None:
    """The check of this case, whatever its letter case, spacing and final full stop, or None."""
    wanted = _key(env_id, instruction)
    return next((check for check in REFERENCES if _key(check.env_id, check.instruction) == wanted), None)


def _key(env_id: str, instruction: str) -> tuple[str, list[str]]:
    return env_id.strip().lower().removesuffix("-v5"), instruction.strip().removesuffix(".").lower().split()
