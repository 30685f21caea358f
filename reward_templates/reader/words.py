"""Compares a clause with a skill's descriptions, by the sets of words that they use."""

import re
from functools import cache
from importlib.resources import files

from snowballstemmer import stemmer

from p2p.reward_templates.skill import Skill

Ideas = frozenset[str]
BODY_PARTS = (
    "leg arm knee hip head chest shoulder elbow toe heel belly waist thigh shin ankle neck chin tail nose "
    "joint"
)


@cache
def _stem(word: str) -> str:
    return str(stemmer("english").stemWord(word))


@cache
def _lists() -> list[list[str]]:
    lines = files(__package__).joinpath("words.txt").read_text("utf-8").splitlines()
    return [[*map(_stem, line.split())] for line in lines if line and line[0] != "#"]


@cache
def _thesaurus() -> dict[str, str]:
    """By stem: the first word of its line, or nothing for a word that asks for nothing."""
    return {stem: first * (first != "-") for first, *rest in _lists() if first != "~" for stem in rest}


def ideas(text: str) -> Ideas:
    stems = map(_stem, re.findall(r"\w+(?:'\w+)?|[^\w\s,.;:'\"()/_-]", text.lower()))
    return frozenset(filter(None, (_thesaurus().get(stem, stem) for stem in stems)))


@cache
def _lines(descriptions: str) -> list[tuple[bool, Ideas]]:
    lines = filter(None, map(str.strip, descriptions.split(".")))
    return [(line.startswith("Never"), ideas(line.removeprefix("Never"))) for line in lines]


def accounted_for(needed: Ideas, skill: Skill | None, earliest: int = 0) -> tuple[int, Ideas] | None:
    """The description that is most like these words, and all that may be said beside them. None if some may
    not.

    What is said of a part of the body must be said of that part in the descriptions too.
    """
    lines, parts = list(enumerate(described(skill)))[earliest:], needed & ideas(BODY_PARTS)
    lines = [(index, line) for index, line in lines if line & parts or not parts]
    allowed = frozenset().union(
        *(line for _, line in lines), ideas(skill.name.replace("_", " ") if skill else "")
    )
    if not needed <= (allowed | ideas("toward move") if parts else allowed | _general()):
        return None
    return max(lines, key=lambda each: len(each[1] & needed), default=(0,))[0], allowed


@cache
def _general() -> Ideas:
    return frozenset(
        _thesaurus().get(stem, stem) for first, *rest in _lists() if first == "~" for stem in rest
    )


def described(skill: Skill | None, forbidden: bool = False) -> list[Ideas]:
    """What it does, in order, or what it never does."""
    return [line for never, line in _lines(skill.descriptions if skill else "") if never == forbidden]
