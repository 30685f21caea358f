"""Which of a suite's intents a sweep takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from p2p.benchmarks import suite as bundled
from p2p.benchmarks.sweep.reading import label, read_intents
from p2p.errors import InputError
from p2p.sweeps.plan import Intent


@dataclass(frozen=True)
class Filters:
    """An intent must meet every filter that is given, by any of its values."""

    env: Sequence[str] = ()
    category: Sequence[str] = ()
    difficulty: Sequence[str] = ()
    lines: Sequence[int] = ()
    match: str = ""

    def flags(self) -> dict[str, str]:
        given = vars(self) | {"match": [self.match] * bool(self.match)}
        return {f"--{name}": ",".join(map(str, values)) for name, values in given.items() if values}

    def apply(self, intents: list[Intent]) -> list[Intent]:
        tests = [
            _any_of("--env", self.env, [intent.robot for intent in intents], _robot),
            _any_of("--category", self.category, [intent.category for intent in intents], label),
            _any_of("--difficulty", self.difficulty, [intent.difficulty for intent in intents], label),
            [not self.lines or intent.line in self.lines for intent in intents],
            [self.match.casefold() in intent.instruction.casefold() for intent in intents],
        ]
        if not (left := [intent for intent, *met in zip(intents, *tests, strict=True) if all(met)]):
            given = " ".join(f"{flag} {value}" for flag, value in self.flags().items())
            raise InputError(f"None of the suite's {len(intents)} intents is left by {given}. Drop a filter.")
        return left


def choose(suite: str | Path, filters: Filters) -> list[Intent]:
    """A bundled suite's name goes before a file's: `./quick` is the file."""
    file = bundled.SUITES.get(str(suite).strip().lower())
    if not (file or Path(suite).suffix or Path(suite).exists()):
        names = " or ".join(bundled.SUITES)
        raise InputError(f"There is no suite {str(suite)!r}. Give {names}, or the path of a CSV file.")
    return [
        intent.model_copy(
            update={"has_reference": bool(bundled.reference(intent.env_id, intent.instruction))}
        )
        for intent in filters.apply(read_intents(file or suite))
    ]


def _robot(name: str) -> str:
    return name.strip().casefold().removesuffix("-v5")


def _any_of(flag: str, wanted: Sequence[str], values: list[str], plain: Callable[[str], str]) -> list[bool]:
    known, chosen = {plain(value) for value in values}, {plain(value) for value in wanted}
    if unknown := [value for value in wanted if plain(value) not in known]:
        has = ", ".join(sorted(set(values) - {""})[:30]) or "none"
        raise InputError(f"{flag} {unknown[0]!r} is not in the suite. It has: {has}")
    return [not wanted or plain(value) in chosen for value in values]
