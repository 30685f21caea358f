"""What a skill is, and the library of them: those in `skills/`, and those in the folders of P2P_SKILLS."""

import importlib
import inspect
import os
import pkgutil
import runpy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from p2p.reward_templates.goal import Options, Refusal
from p2p.reward_templates.inline import remember

if TYPE_CHECKING:
    from p2p.reward_templates.recipe import Recipe

FOLDERS = "P2P_SKILLS"
BUNDLED = "p2p.reward_templates.skills"


@dataclass(frozen=True)
class Skill:
    write: Callable[["Recipe"], None]
    """Writes the criteria and the reward. Its name is the skill's, and its docstring says what passes."""
    names: Mapping[str, Options]
    """What people call it, with commas between, and the options that those names imply.

    Words may be inflected or hyphenated, `a/b` is either, `(a)` is optional, and `a_b` is two words.
    `*thing` is an object of the scene, and `*place` after it a target or an object. Each gives that option.
    """
    descriptions: str
    """What it does anyway, a sentence for each thing and in order. A clause with only these words, or
    their synonyms, restates the skill. A sentence that begins with "Never" is for clauses that forbid."""
    examples: Sequence[str]
    parameters: Sequence[str] = ()
    """The options that it takes, besides the modifiers that every skill does."""
    group: Literal["", "travel", "turn", "posture", "arms"] = ""
    """Skills of different groups can be done at once."""
    redirect: Callable[[Options], str | None] = field(default=lambda options: None)
    """The skill that its names mean with these options, if another: "keep jumping" is hopping."""
    absorbs: Sequence[str] = ()
    """Skills that are part of this one when they are said beside it: "jump and do a backflip" is one flip."""
    passed_on: Sequence[str] = ()
    """The robots on which it has been trained to a pass."""

    @property
    def name(self) -> str:
        return self.write.__name__

    def fill(self, recipe: "Recipe") -> None:
        """`write`, with a mistake in a person's own skill put down to its file."""
        try:
            self.write(recipe)
        except Exception as error:
            if isinstance(error, Refusal) or self is _bundled().get(self.name):
                raise
            file = self.write.__code__.co_filename
            raise Refusal(f"The skill in {file} fails: {type(error).__name__}: {error}") from error

    @property
    def about(self) -> str:
        return " ".join((inspect.getdoc(self.write) or "").split())


def skill(names: str | Mapping[str, Options], **fields: Any) -> Callable[[Callable[["Recipe"], None]], Skill]:
    """Makes a function of a `Recipe` into a `Skill`, whose fields these are."""
    return lambda write: Skill(write, {names: {}} if isinstance(names, str) else names, **fields)


def combine(one: Skill, other: Skill) -> bool:
    """Whether they can be done at once."""
    return bool(one.group and other.group and one.group != other.group)


def library() -> dict[str, Skill]:
    """By name. A person's own skill takes the place of a bundled one of that name."""
    found = dict(_bundled())
    for folder in filter(None, os.environ.get(FOLDERS, "").split(os.pathsep)):
        if not (path := Path(folder).expanduser()).is_dir():
            raise Refusal(f"{FOLDERS} names {folder}, which is not a folder. Correct it, or unset it.")
        for file in sorted(path.glob("[!._]*.py")):
            found |= _own(file, file.stat().st_mtime_ns)
    return found


@cache
def _bundled() -> dict[str, Skill]:
    for file in Path(__file__).parent.rglob("*.py"):
        remember(file)
    names = (module.name for module in pkgutil.iter_modules(importlib.import_module(BUNDLED).__path__))
    return _skills(
        value for name in names for value in vars(importlib.import_module(f"{BUNDLED}.{name}")).values()
    )


@cache
def _own(file: Path, changed_at: int) -> dict[str, Skill]:
    try:
        remember(file)
        found = _skills(runpy.run_path(str(file)).values())
    except Exception as error:
        raise Refusal(f"The skill in {file} does not load: {type(error).__name__}: {error}") from error
    if not found:
        raise Refusal(f"{file} has no function under @skill. Add one, or begin the file's name with _.")
    return found


def _skills(values: Iterable[object]) -> dict[str, Skill]:
    return {value.name: value for value in values if isinstance(value, Skill)}
