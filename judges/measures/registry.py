"""Collects the measures, and checks the words that they take as arguments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from p2p.envs.errors import UnknownName

Function = TypeVar("Function", bound=Callable[..., float | None])
Value = TypeVar("Value")
Parts = str | list[str]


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


def names(parts: Parts) -> list[str]:
    return [parts] if isinstance(parts, str) else parts
