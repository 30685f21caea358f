"""The error for anything that the person must put right."""

from pydantic import ValidationError


class InputError(ValueError):
    """Bad input or set-up, found before anything was spent. The CLI exits with 2."""


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(str(part) for part in problem["loc"])
    return f"{place + ': ' if place else ''}{problem['msg'].removeprefix('Value error, ')}"
