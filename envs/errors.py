"""Errors whose messages name the cause and list the valid choices."""

from collections.abc import Iterable


class EnvError(ValueError):
    """An environment that does not exist or cannot be built as asked."""


class UnknownName(ValueError):
    """A part, joint or field that the robot does not have."""

    def __init__(self, kind: str, name: object, owner: str, valid: Iterable[str]) -> None:
        super().__init__(f"Unknown {kind} {name!r}. {owner} has: {', '.join(valid)}")
