"""Collects the measures, and checks the words that they take as arguments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from p2p.envs.errors import UnknownName

Function = TypeVar("Function", bound=Callable[..., float | None])
Value = TypeVar("Value")
Parts = str | list[str]
STATISTICS = {"mean": np.mean, "min": np.min, "max": np.max, "range": np.ptp}


@dataclass(frozen=True)
class Measure:
    function: Callable[..., float | None]
    unit: str


LIBRARY: dict[str, Measure] = {}


def measure(unit: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        LIBRARY[function.__name__] = Measure(function, unit)
        return function

    return register


def choose(kind: str, word: str, options: Mapping[str, Value]) -> Value:
    if word not in options:
        raise UnknownName(kind, word, "This measure", options)
    return options[word]


def summary(values: np.ndarray, stat: str) -> float:
    return float(choose("stat", stat, STATISTICS)(values))  # type: ignore[operator]


def names(parts: Parts) -> list[str]:
    return [parts] if isinstance(parts, str) else parts
