"""Reads a suite's CSV, as spreadsheets save it and as people type it, and filters its intents."""

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from bs4 import UnicodeDammit

from p2p.benchmarks import suite as bundled
from p2p.benchmarks.sweep.options import COLUMN as OPTIONS
from p2p.benchmarks.sweep.options import RowOptions
from p2p.clips.recording import MAX_CLIP_BYTES
from p2p.envs.catalog import MENAGERIE, MODEL_FILES, Env
from p2p.envs.errors import EnvError
from p2p.errors import InputError
from p2p.inputs.files import existing
from p2p.store.request import MAX_INTENT_CHARACTERS
from p2p.sweeps.plan import DIFFICULTIES, Intent

MAX_BYTES, MAX_ROWS, MAX_LABEL_CHARACTERS = 2_000_000, 5000, 80
COLUMNS = ("env_id", "instruction", "category", "difficulty")
NEEDED = COLUMNS[:2]
OTHER_NAMES = {"env": "env_id", "envid": "env_id", "robot": "env_id", "intent": "instruction"}
DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
SEPARATORS = "".join(DELIMITERS)
END = "\0"
"""Follows the last line. A cell that holds it has a quote that never closed."""
LINES_BEFORE_HEADER, MOST_PROBLEMS = 20, 10
INVISIBLE = re.compile("[\u200b\u2060\ufeff]")
# What a spreadsheet leaves in place of a formula that failed, or of text that it took for one.
ERROR_VALUE = re.compile(r"#(N/A|NAME\?|REF!|VALUE!|DIV/0!|NUM!|NULL!|ERROR!)")
NUMBERED = re.compile(r"(\w+ ?)?\d")
CLAUSE = re.compile(r"(?i)(then|and|but|or|while|until|without|before|after)\s")


class BadRow(Exception):
    pass


@dataclass(frozen=True)
class CsvHeader:
    delimiter: str
    names: list[str]
    width: int
    """With the empty cells that may end it."""
    spaced: bool
    """A space follows its delimiters, so a space after one in a row is no sign of prose."""


@dataclass(frozen=True)
class CsvRow:
    line: int
    text: str
    """As it is in the file, with its quotes and spaces."""
    cells: list[str]
    named: dict[str, str]


def read_intents(path: str | Path) -> list[Intent]:
    """Every bad row is named by its line, in one error."""
    file = existing(path, "suite", MAX_BYTES)
    header, rows = _table(file, io.StringIO(_text(file), newline=None).readlines())
    if not rows:
        raise InputError(
            f"The suite {file} has a header and no rows. Add one, such as: Hopper-v5,hop forward"
        )
    if len(rows) > MAX_ROWS:
        raise InputError(
            f"The suite {file} has {len(rows):,} rows, over the limit of {MAX_ROWS:,}. Split it."
        )
    intents, problems, folder = [], [], file.absolute().parent
    ambiguous = _ambiguous_lines(header, rows)
    for row in rows:
        try:
            if row.line in ambiguous or any(map(_clean, row.cells[len(header.names) :])):
                raise BadRow(_how_to_quote(header, row))
            intents.append(_intent(row, folder))
        except (BadRow, EnvError, InputError) as error:
            problems.append(f"{file}, line {row.line}: {error}")
    if more := problems[MOST_PROBLEMS:]:
        problems[MOST_PROBLEMS:] = [f"There are {len(more):,} more bad rows."]
    if problems:
        raise InputError("\n".join(problems))
    return intents


def label(text: str) -> str:
    """`Very_Hard` and `very hard` are one difficulty."""
    return " ".join(re.sub(r"(?<=[^\W\d])[_-](?=[^\W\d])", " ", text).casefold().split())


def _env(name: str, folder: Path) -> tuple[str, str]:
    """What `--env` takes for it, and its id. A model file's path starts from the CSV's folder."""
    if name.lower().endswith(MODEL_FILES) and not name.lower().startswith(MENAGERIE):
        name = name.replace("\\", "/")
        env = Env.named(name if name.startswith("~") else str(folder / name))
        return os.path.normpath(env.kwargs["xml_file"]), env.id
    env = Env.named(name)
    return name.lower() if env.is_own else env.id, env.id


def _text(file: Path) -> str:
    try:
        text = UnicodeDammit(file.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    except OSError as error:
        raise InputError(f"The suite {file} cannot be read: {error.strerror}.") from error
    if not text or "\0" in text:
        raise InputError(f"The suite {file} is not text. In a spreadsheet, save it as CSV UTF-8.")
    return text


def _header_line(file: Path, lines: list[str]) -> tuple[int, str]:
    """How many lines stand above the header, and one of its names with the delimiter before it."""
    for above, line in enumerate(lines[:LINES_BEFORE_HEADER]):
        words = re.split(f"(?=[{SEPARATORS}])", line[:10_000].replace('"', ""))
        names = _names([word.lstrip(SEPARATORS) for word in words])
        if set(NEEDED) <= set(names):
            return above, words[max(map(names.index, NEEDED))]
    raise InputError(
        f"{file}, line 1: there is no header with env_id and instruction, but {lines[0].strip()[:100]!r}. "
        f"Start the file with: {','.join(COLUMNS)}"
    )


def _table(file: Path, lines: list[str]) -> tuple[CsvHeader, list[CsvRow]]:
    """The header, and every row but those that are empty, comments or the header again."""
    above, sample = _header_line(file, lines)  # a title, a sentence or another name may hold any punctuation
    lines, delimiter = [*lines[above:], "\n", END], csv.Sniffer().sniff(sample, SEPARATORS).delimiter
    reader, read, rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0, []
    try:
        names = _names(first := next(reader))
        read = reader.line_num
        for cells in reader:
            if cells == [END]:
                break
            if END in "".join(cells):
                raise csv.Error
            text, cleaned = "".join(lines[read : reader.line_num]), [_clean(cell) for cell in cells]
            remark = cells and cleaned[0].startswith(("#", "```")) and not ERROR_VALUE.fullmatch(cleaned[0])
            if any(cleaned) and not remark and _names(cells) != names:
                named = dict.fromkeys((*COLUMNS, OPTIONS), "") | dict(zip(names, cleaned, strict=False))
                rows.append(CsvRow(above + read + 1, text, cells, named))
            read = reader.line_num
    except csv.Error:
        raise InputError(
            f"{file}, line {above + read + 1}: a quote opens and never closes. Close it."
        ) from None
    if twice := [name for name in (*COLUMNS, OPTIONS) if names.count(name) > 1]:
        raise InputError(f"{file}, line {above + 1}: two columns are {twice[0]}. Remove one.")
    if not set(NEEDED) <= set(names):
        raise InputError(
            f"{file}, line {above + 1}: the header cannot be read. Write it as: {','.join(COLUMNS)}"
        )
    return CsvHeader(delimiter, names, len(first), spaced=sample[1] == " "), rows


def _names(cells: list[str]) -> list[str]:
    names = [re.sub(r"[\s_-]+", "_", _clean(cell).casefold().strip("#*: ")) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return [name if OTHER_NAMES.get(name) in names else OTHER_NAMES.get(name, name) for name in names]


def _clean(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", INVISIBLE.sub("", cell)).split())


def _ambiguous_lines(header: CsvHeader, rows: list[CsvRow]) -> set[int]:
    """The rows whose instruction may have been cut short at an unquoted delimiter.

    A cell is known to be a label if the bundled suites have it, or a row that is not in doubt.
    """
    uses = Counter(label(row.named["difficulty"]) for row in rows)
    levels = {"", *(level for level, count in uses.items() if count > 1 or NUMBERED.fullmatch(level))}
    known = {"category": bundled.CATEGORIES, "difficulty": frozenset(DIFFICULTIES)}
    clear = [row for row in rows if not _may_be_cut(header, row, known, levels)]
    known = {
        name: labels | {label(row.named[name]) for row in clear} - {""} for name, labels in known.items()
    }
    return {row.line for row in rows if _may_be_cut(header, row, known, levels)}


def _may_be_cut(
    header: CsvHeader, row: CsvRow, known: Mapping[str, frozenset[str]], levels: Set[str]
) -> bool:
    """Whether the cell after the instruction could be the rest of it. `levels` look like labels."""
    at, delimiter = header.names.index("instruction"), re.escape(header.delimiter)
    columns, cells = header.names[at + 1 :], [_clean(cell) for cell in row.cells[at + 1 :]]
    instruction = re.escape("".join(row.cells[at : at + 1]))
    unquoted = rf'(?:^|{delimiter})( *){instruction}{delimiter}(\s*)(?=[^\s"])'
    if not (columns and cells and cells[0] and (gaps := re.search(unquoted, row.text))):
        return False
    difficulty, has_difficulty = label(row.named["difficulty"]), "difficulty" in columns
    # The columns have not moved if a later one holds what only it could.
    in_place = "env_id" in columns or (has_difficulty and difficulty in known["difficulty"])
    as_in_prose = bool(gaps[2]) and not header.spaced and not (gaps[1] and in_place)
    if columns[0] == "env_id":  # the rest of a sentence names no robot
        return bool(CLAUSE.match(cells[0]))
    if columns[0] == OPTIONS and cells[0].startswith("--"):
        return False
    if label(cells[0]) in known.get(columns[0], ()):
        return as_in_prose and not in_place
    in_a_number = header.delimiter == "," and re.match(r"\d,\d", row.text[gaps.start(2) - 2 :])
    if as_in_prose or CLAUSE.match(cells[0]) or (in_a_number and columns[0] == "category"):
        return True
    if in_place:
        return False
    moved = difficulty in known["category"] or not known["difficulty"].isdisjoint(map(label, cells[1:]))
    odd = has_difficulty and (moved or (bool(gaps[2]) and difficulty not in levels))
    # A row may leave out a last column of options, as most have none.
    short = header.names[-1] == OPTIONS and len(row.cells) == len(header.names) - 1
    return odd or (len(row.cells) != header.width and not short)


def _how_to_quote(header: CsvHeader, row: CsvRow) -> str:
    at, name, width = header.names.index("instruction"), DELIMITERS[header.delimiter], len(header.names)
    if any(map(_clean, row.cells[width:])):
        return f"it has more cells than the header's {width}. Put an instruction with a {name} in quotes."
    first, rest = (_clean(cell)[:200] for cell in row.cells[at : at + 2])
    joint = header.delimiter + " " * (f"{header.delimiter} {rest[0]}" in row.text)
    return (
        f"it is ambiguous whether {rest!r} is its {header.names[at + 1] or 'next cell'}, or more of its "
        f'instruction after a {name}. Put the instruction in quotes: "{first}{joint}{rest}" or "{first}".'
    )


def _intent(row: CsvRow, folder: Path) -> Intent:
    for name in (*COLUMNS, OPTIONS):
        value, most = (
            row.named[name],
            MAX_INTENT_CHARACTERS if name in (*NEEDED, OPTIONS) else MAX_LABEL_CHARACTERS,
        )
        if name in NEEDED and not value:
            raise BadRow(f"its {name} is empty. Fill it in, or remove the row.")
        if len(value) > most:
            raise BadRow(f"its {name} has {len(value):,} characters, over the limit of {most:,}.")
        if ERROR_VALUE.fullmatch(value):
            raise BadRow(f"its {name} is the spreadsheet's error {value}. Type the text again.")
    options = RowOptions.parse(row.named[OPTIONS])
    clip = options.motion and str(existing(folder / options.motion, "clip", MAX_CLIP_BYTES))
    env_id, robot = _env(row.named["env_id"], folder)
    return Intent(
        line=row.line,
        env_id=env_id,
        robot=robot,
        instruction=row.named["instruction"],
        category=label(row.named["category"]),
        difficulty=label(row.named["difficulty"]),
        options=str(options),
        clip=clip,
    )


@dataclass(frozen=True)
class IntentFilters:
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


def select_intents(suite: str | Path, filters: IntentFilters) -> list[Intent]:
    """`quick` is the bundled suite even if a file has that name. `./quick` is the file."""
    file = bundled.SUITES.get(str(suite).strip().lower())
    if not (file or Path(suite).suffix or Path(suite).exists()):
        names = ", ".join(bundled.SUITES)
        raise InputError(f"There is no suite {str(suite)!r}. Give {names}, or the path of a CSV file.")
    return [
        intent.model_copy(update={"has_reference": bool(reference_of(intent))})
        for intent in filters.apply(read_intents(file or suite))
    ]


def reference_of(intent: Intent) -> bundled.ReferenceCheck | None:
    return bundled.reference(intent.env_id, intent.instruction, intent.options, intent.clip)


def _robot(name: str) -> str:
    return name.strip().casefold().removesuffix("-v5")


def _any_of(flag: str, wanted: Sequence[str], values: list[str], plain: Callable[[str], str]) -> list[bool]:
    known, chosen = {plain(value) for value in values}, {plain(value) for value in wanted}
    if unknown := [value for value in wanted if plain(value) not in known]:
        has = ", ".join(sorted(set(values) - {""})[:30]) or "none"
        raise InputError(f"{flag} {unknown[0]!r} is not in the suite. It has: {has}")
    return [not wanted or plain(value) in chosen for value in values]
