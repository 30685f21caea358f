"""Reward and criteria files."""

import tokenize
from pathlib import Path

from pydantic import ValidationError

from p2p.errors import InputError, first_problem
from p2p.judges.criteria import Criteria

MAX_TEXT_BYTES = 200_000


def existing(path: str | Path, what: str, max_bytes: int) -> Path:
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"The {what} {str(path)!r} is not a file.")
    if (size := file.stat().st_size) > max_bytes:
        raise InputError(
            f"The {what} {file} is {size / 1e6:.3g} MB, and the limit is {max_bytes / 1e6:g} MB."
        )
    return file


def read_reward(path: str | Path) -> str:
    file = existing(path, "reward file", MAX_TEXT_BYTES)
    try:
        with tokenize.open(file) as source:
            return source.read()
    except (OSError, SyntaxError, UnicodeDecodeError) as error:
        raise InputError(f"The reward file {file} cannot be read: {error}. Save it as UTF-8.") from error


def read_criteria(path: str | Path) -> Criteria:
    file = existing(path, "criteria file", MAX_TEXT_BYTES)
    try:
        return Criteria.model_validate_json(file.read_text("utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"The criteria file {file} cannot be read: {error}. Save it as UTF-8.") from error
    except ValidationError as error:
        raise InputError(f"The criteria file {file} is not valid: {first_problem(error)}") from error
