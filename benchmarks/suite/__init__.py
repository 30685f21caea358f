"""The bundled suites of intents, and a reference check for each that shares no code with the judges."""

from pathlib import Path

from p2p.benchmarks.suite import (
    acrobatics,
    balance,
    gait,
    imitation,
    manipulation,
    pose,
    reaching,
    robustness,
    sequence,
    style,
)
from p2p.benchmarks.suite.check import ReferenceCheck, ReferenceResult
from p2p.benchmarks.suite.paths import FOLDER

__all__ = ["CATEGORIES", "REFERENCES", "SUITES", "ReferenceCheck", "ReferenceResult", "reference"]

SUITES: dict[str, Path] = {
    "full": FOLDER / "suite.csv",
    "quick": FOLDER / "quick.csv",
    "robots": FOLDER / "robots.csv",
}
_MODULES = (gait, style, pose, balance, acrobatics, sequence, reaching, robustness, imitation, manipulation)
CATEGORIES = frozenset(module.__name__.rpartition(".")[2] for module in _MODULES)
REFERENCES = tuple(
    value for module in _MODULES for value in vars(module).values() if isinstance(value, ReferenceCheck)
)


def reference(env_id: str, instruction: str, options: str = "", clip: str = "") -> ReferenceCheck | None:
    """The check of this case, whatever its letter case, spacing and final full stop, or None.

    A robot's file and a `clip` go by their full paths: another file of the same name has no check.
    """
    wanted = (_key(env_id, instruction), options, clip)
    return next((c for c in REFERENCES if (_key(c.env_id, c.instruction), c.options, c.clip) == wanted), None)


def _key(env_id: str, instruction: str) -> tuple[str, list[str]]:
    return env_id.strip().lower().removesuffix("-v5"), instruction.strip().removesuffix(".").lower().split()
