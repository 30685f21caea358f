"""Compares a clause with a skill's descriptions, by the sets of words that they use."""

import re
from functools import cache
from importlib.resources import files

from snowballstemmer import stemmer

from p2p.reward_templates.skill import Skill

Ideas = frozenset[str]


@cache
def _stem(word: str) -> str:
    return str(stemmer("english").stemWord(word))


@cache
def _thesaurus() -> dict[str, str]:
    """By stem: the first word of its line, or nothing for a word that asks for nothing."""
    table: dict[str, str] = {}
    for line in files(__package__).joinpath("words.txt").read_text("utf-8").splitlines():
        if (words := line.split()) and words[0] != "#":
            table |= dict.fromkeys(map(_stem, words), "" if words[0] == "-" else _stem(words[0]))
    return table


def ideas(text: str) -> Ideas:
    stems = map(_stem, re.findall(r"\w+(?:'\w+)?|[^\w\s,.;:'\"()/_-]", text.lower()))
    return frozenset(filter(None, (_thesaurus().get(stem, stem) for stem in stems)))


@cache
def _lines(descriptions: str) -> list[tuple[bool, Ideas]]:
    lines = filter(None, map(str.strip, descriptions.splitlines()))
    return [(line.startswith("Never"), ideas(line.removeprefix("Never"))) for line in lines]


def described(skill: Skill | None, forbidden: bool = False) -> list[Ideas]:
    """What it does, in order, or what it never does."""
    return [line for never, line in _lines(skill.descriptions if skill else "") if never == forbidden]
