"""Reads a suite's CSV, as spreadsheets save it and as people type it."""

import csv
import io
import math
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer

from p2p.envs.catalog import MODEL_FILES, Env
from p2p.envs.errors import EnvError
from p2p.errors import InputError
from p2p.inputs.files import existing
from p2p.store.request import MAX_INTENT_CHARACTERS
from p2p.sweeps.plan import Intent

MAX_BYTES, MAX_ROWS, MAX_LABEL_CHARACTERS = 2_000_000, 5000, 80
COLUMNS = ("env_id", "instruction", "category", "difficulty")
OTHER_NAMES = {"env": "env_id", "envid": "env_id", "robot": "env_id", "intent": "instruction"}
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
DELIMITERS = ",;\t|"
LINES_BEFORE_HEADER, MOST_PROBLEMS = 20, 10
INVISIBLE = re.compile("[\u200b\u2060\ufeff]")
# What a spreadsheet leaves in place of a formula that failed, or of text that it took for one.
ERROR_VALUE = re.compile(r"#(N/A|NAME\?|REF!|VALUE!|DIV/0!|NUM!|NULL!|ERROR!)")


class BadRow(Exception):
    pass


def read_intents(path: str | Path) -> list[Intent]:
    """Every bad row is named by its line, in one error."""
    file = existing(path, "suite", MAX_BYTES)
    lines = io.StringIO(_text(file), newline=None).readlines()
    start, delimiter, header = _header(file, lines)
    rows = [(line, cells) for line, cells in _rows(file, lines, start, delimiter) if _names(cells) != header]
    if not rows:
        raise InputError(
            f"The suite {file} has a header and no rows. Add one, such as: Hopper-v5,hop forward"
        )
    if len(rows) > MAX_ROWS:
        raise InputError(
            f"The suite {file} has {len(rows):,} rows, over the limit of {MAX_ROWS:,}. Split it."
        )
    intents, problems, folder = [], [], file.absolute().parent
    for line, cells in rows:
        try:
            intents.append(_intent(line, header, cells, folder))
        except (BadRow, EnvError) as error:
            problems.append(f"{file}, line {line}: {error}")
    if more := problems[MOST_PROBLEMS:]:
        problems[MOST_PROBLEMS:] = [f"There are {len(more):,} more bad rows."]
    if problems:
        raise InputError("\n".join(problems))
    return intents


def label(text: str) -> str:
    """`Very_Hard` and `very hard` are one difficulty."""
    return " ".join(re.sub(r"(?<=[^\W\d])[_-](?=[^\W\d])", " ", text).casefold().split())


def _env(name: str, folder: Path) -> tuple[str, str]:
    """What `--env` takes for it, and its id. The path of an MJCF file starts from the CSV's folder."""
    if name.lower().endswith(MODEL_FILES):
        name = name.replace("\\", "/")
        env = Env.named(name if name.startswith("~") else str(folder / name))
        return os.path.normpath(env.kwargs["xml_file"]), env.id
    return (id := Env.named(name).id), id


def _text(file: Path) -> str:
    try:
        data = file.read_bytes()
    except OSError as error:
        raise InputError(f"The suite {file} cannot be read: {error.strerror}.") from error
    # By the order of ENCODINGS: the library's own ranking takes some short UTF-8 for Windows-1252.
    readings = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf)
    decoded = min(readings, key=lambda reading: ENCODINGS.index(reading.encoding), default=None)
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"The suite {file} is not text. In a spreadsheet, save it as CSV UTF-8.")
    return str(decoded)


def _header(file: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Its line, the delimiter that it uses, and its columns. A title may stand above it."""
    for number, line in enumerate(lines[:LINES_BEFORE_HEADER], 1):
        for delimiter in DELIMITERS:
            header = _names(next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)))
            if {"env_id", "instruction"} <= set(header):
                if twice := [name for name in COLUMNS if header.count(name) > 1]:
                    raise InputError(f"{file}, line {number}: two columns are {twice[0]}. Remove one.")
                return number, delimiter, header
    raise InputError(
        f"{file}, line 1: there is no header with env_id and instruction, but {lines[0].strip()[:100]!r}. "
        f"Start the file with: {','.join(COLUMNS)}"
    )


def _names(cells: list[str]) -> list[str]:
    names = [re.sub(r"[\s_-]+", "_", _clean(cell).casefold().strip("#*: ")) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return [name if OTHER_NAMES.get(name) in names else OTHER_NAMES.get(name, name) for name in names]


def _rows(file: Path, lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Those with anything in them, each with the line that it starts on."""
    reader = csv.reader([*lines[start:], "\n", "\0"], delimiter=delimiter, skipinitialspace=True)
    line = start + 1
    try:
        for cells in reader:
            if cells != ["\0"] and "\0" in "".join(cells):  # the end of the file has been read into a cell
                raise csv.Error
            cells = [_clean(cell) for cell in cells]
            remark = cells and cells[0].startswith(("#", "```")) and not ERROR_VALUE.fullmatch(cells[0])
            if any(cells) and not remark and cells != ["\0"]:
                yield line, cells
            line = start + reader.line_num + 1
    except csv.Error:
        raise InputError(f"{file}, line {line}: a quote opens and never closes. Close it.") from None


def _clean(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", INVISIBLE.sub("", cell)).split())


def _intent(line: int, header: list[str], cells: list[str], folder: Path) -> Intent:
    if any(cells[len(header) :]):
        raise BadRow(
            f"it has more cells than the header's {len(header)}. Put an instruction with a comma in quotes."
        )
    row = dict(zip(header, cells, strict=False))
    for name in COLUMNS:
        value, most = row.setdefault(name, ""), MAX_LABEL_CHARACTERS
        if name in ("env_id", "instruction"):
            most = MAX_INTENT_CHARACTERS
            if not value:
                raise BadRow(f"its {name} is empty. Fill it in, or remove the row.")
        if len(value) > most:
            raise BadRow(f"its {name} has {len(value):,} characters, over the limit of {most:,}.")
        if ERROR_VALUE.fullmatch(value):
            raise BadRow(f"its {name} is the spreadsheet's error {value}. Type the text again.")
    env_id, robot = _env(row["env_id"], folder)
    return Intent(
        line=line,
        env_id=env_id,
        robot=robot,
        instruction=row["instruction"],
        category=label(row["category"]),
        difficulty=label(row["difficulty"]),
    )
