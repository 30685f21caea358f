"""The library of measures: each maps an `Episode` to a number, or to None if its event never happened.

To add one, write a function under `@measure(unit)` in any of these modules. Criteria can then name it, and
its signature and docstring go into the models' prompts.
"""

from p2p.judges.measures import (
    commands,
    exploits,
    flight,
    gait,
    gestures,
    hardware,
    imitation,
    manipulation,
    motion,
    posture,
)
from p2p.judges.measures.registry import LIBRARY

__all__ = [
    "LIBRARY",
    "commands",
    "exploits",
    "flight",
    "gait",
    "gestures",
    "hardware",
    "imitation",
    "manipulation",
    "motion",
    "posture",
]
