"""Files that a person names: rewards and criteria to read, and pictures to write."""

import shutil
import tokenize
from pathlib import Path

from pydantic import ValidationError

from p2p.errors import InputError, first_problem
from p2p.judges.criteria import Criteria

MAX_TEXT_BYTES = 200_000


def existing(path: str | Path, what: str, max_bytes: int) -> Path:
    try:
        file = Path(path).expanduser()
        status = file.stat()
    except (OSError, RuntimeError) as error:  # the latter for ~name, with no such user
        cause = getattr(error, "strerror", "No such home folder")
        raise InputError(f"The {what} {str(path)!r} is not a file: {cause}. Check the path.") from error
    if not file.is_file():
        kind = "a folder" if file.is_dir() else "a pipe or a device"
        raise InputError(f"The {what} {str(path)!r} is not a file, but {kind}. Give the path of a file.")
    if not status.st_size:
        raise InputError(f"The {what} {file} is empty. Check that it was saved.")
    if status.st_size > max_bytes:
        raise InputError(
            f"The {what} {file} is {status.st_size / 1e6:.3g} MB, over the limit of {max_bytes / 1e6:g} MB. "
            "Give a smaller one."
        )
    return file


def read_reward(path: str | Path) -> str:
    file = existing(path, "reward file", MAX_TEXT_BYTES)
    try:
        with tokenize.open(file) as source:
            return source.read()
    except OSError as error:
        raise InputError(f"The reward file {file} cannot be read: {error.strerror}.") from error
    except (SyntaxError, UnicodeDecodeError) as error:
        raise InputError(f"The reward file {file} cannot be read: {error}. Save it as UTF-8.") from error


def read_criteria(path: str | Path) -> Criteria:
    file = existing(path, "criteria file", MAX_TEXT_BYTES)
    try:
        return Criteria.model_validate_json(file.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"The criteria file {file} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"The criteria file {file} cannot be read: {error}. Save it as UTF-8.") from error
    except ValidationError as error:
        raise InputError(f"The criteria file {file} is not valid: {first_problem(error)}") from error


def check_picture_name(path: str | Path | None) -> None:
    if path and Path(path).suffix.lower() not in (".jpg", ".jpeg"):
        raise InputError(f"The picture is a JPEG, so end its name in .jpg, unlike {path}.")


def save_picture(drawn: Path, path: str | Path) -> Path:
    target = Path(path).expanduser().absolute()
    try:
        return shutil.copyfile(drawn, target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Name another with --picture.") from error
