"""Splits a text into phrases, and those into clauses with one skill's name at most."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from itertools import islice, pairwise
from typing import NamedTuple

from p2p.envs.robot import Robot
from p2p.reward_templates import objects
from p2p.reward_templates.goal import Options, Refusal
from p2p.reward_templates.reader import degrees, vocabulary
from p2p.reward_templates.reader.figures import FIGURES, NUMBER, OWN, Meaning, ing
from p2p.reward_templates.reader.vocabulary import WORD
from p2p.reward_templates.reader.words import ideas
from p2p.reward_templates.skill import library

MAX_CHARACTERS = 2000
LONGEST_PHRASE = 12  # words
PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
GAP = f"(?:-?| {OWN})"
"""Between the words of a name."""
BREAK = r"(?:(?<!\w)|(?!\w))"
ANY_WORD = re.compile(r"[-\u2212] ?\.?\d[\d.]*|\d(?:[,./\u2044]?\d)*\w*|\w+(?:'\w+)?|\S")
WORD_END = re.compile(r"\w+|[°%)]")
JOINS = ("", "comma", "and", "or", "stop", "until", "while", "after", "then")
"""Where several stand together, the later in this list counts."""
Lexicon = list[tuple[re.Pattern[str], Meaning]]
Names = tuple[tuple[str, tuple[tuple[str, object], ...]], ...]


class Phrase(NamedTuple):
    meaning: Options
    words: str


@dataclass
class Clause:
    join: str
    opens_sentence: bool = False
    closes_sentence: bool = True
    negated: bool = False
    phrases: list[Phrase] = field(default_factory=list)
    """Those that mean something."""
    words: str = ""

    @property
    def meaning(self) -> Options:
        return {name: value for phrase in self.phrases for name, value in phrase.meaning.items()}

    @property
    def name(self) -> str:
        """The words that name a skill, if any do."""
        return next((phrase.words for phrase in self.phrases if "skill" in phrase.meaning), "")


def clauses_of(text: str, correcting: bool, robot: Robot | None = None) -> list[Clause]:
    """The robot's scene says what the objects may be called."""
    if len(text) > MAX_CHARACTERS:
        raise Refusal(f"That is over {MAX_CHARACTERS} characters, the most that is read.")
    clauses, joining = [Clause("", opens_sentence=True)], ""
    for phrase in _phrases(_plain(text, correcting), _lexicon(correcting, _names(), *objects.phrases(robot))):
        if "mention" in phrase.meaning:  # where there is one object, any name for it restates the skill's
            phrase = Phrase(WORD, "object" if objects.is_only_object(robot, phrase.words) else phrase.words)
        last, meaning = clauses[-1], phrase.meaning
        if join := meaning.get("join"):
            if last.phrases or last.negated:
                clauses.append(last := Clause(join))
            last.join, last.words, joining = max(last.join, join, key=JOINS.index), "", phrase.words
            last.opens_sentence |= join == "stop"
            continue
        # "The rear foot must not touch the floor" is one clause, and "run without falling" two.
        negates = "not" in meaning and not last.negated
        if (negates and any("word" not in p.meaning or "with" in phrase.words for p in last.phrases)) or (
            "skill" in meaning and last.name and not last.negated
        ):
            clauses.append(last := Clause("while"))
        if negates:
            last.negated = True
        elif meaning:
            last.phrases.append(_with_number(phrase, last))
        last.words = f"{last.words} {phrase.words}".strip()
    if not (clauses[-1].phrases or clauses[-1].negated) and clauses.pop().join == "then" and clauses:
        if joining == "then":
            raise Refusal('"then" needs an action after it.')
        if clauses[-1].name and len(clauses) > 1:  # "crouch, and walk afterwards"
            clauses[-1].join = "then"
    for before, clause in zip(clauses[:], clauses[1:] * correcting, strict=False):  # "smoother while walking"
        if clause.join == "while" and clause.name and len(clause.phrases) == 1 and not before.name:
            before.phrases += clause.phrases
            clauses.remove(clause)
    for before, clause in pairwise(clauses):
        before.closes_sentence = clause.opens_sentence
    for clause in (clause for clause in clauses if not clause.name):  # "to one side"
        clause.phrases = [
            Phrase(WORD, p.words) if p.words == "one" and len(clause.phrases) > 1 else p
            for p in clause.phrases
        ]
    _extend_negations(clauses)
    return clauses


def _with_number(phrase: Phrase, clause: Clause) -> Phrase:
    """Tells "do squats" from "it squats"."""
    noun = (
        re.search(r"\b(?:do|doing|perform\w*|some|of)$", clause.words)
        if clause.words
        else clause.opens_sentence
    )
    plural = "skill" in phrase.meaning and noun and re.fullmatch(r"(?:\w+[ -])?\w+[^s]s", phrase.words)
    return phrase._replace(meaning=phrase.meaning | {"plural": True}) if plural else phrase


def _extend_negations(clauses: list[Clause]) -> None:
    """Over a list, as in "don't fall, stumble or stop"."""
    for index, (before, clause) in enumerate(pairwise(clauses), 1):
        if not before.negated or clause.negated:
            continue
        gerund = re.match(r"(?!keep|stay|land|maintain|hold|end|finish|us)\w+ing\b", clause.words)
        if (
            next((later.join for later in clauses[index:] if later.join != "comma" or later.negated), "")
            == "or"
        ):
            clause.negated = True
            if (
                "direction" in clause.meaning and len(clause.phrases) == 1
            ):  # "don't drift forward or backward"
                clause.words = f"{before.words} {clause.words}"
        elif gerund and clause.join in ("and", "comma") and re.match("without|avoid", before.words):
            raise Refusal(
                f'The built-in author cannot tell whether the negation "{before.words}" reaches '
                f'"{clause.words}". Put it last, or repeat "without" for each thing to avoid.'
            )


def _plain(text: str, correcting: bool) -> str:
    text = unicodedata.normalize("NFKC", text).lower().translate(PLAIN_MARKS)
    text = " ; ".join(" ".join(line.split()) for line in text.splitlines() if line.strip())
    rewordings = _rewordings() | (degrees.OF_CORRECTIONS if correcting else degrees.OF_INTENTS)
    for pattern, rewording in rewordings.items():
        text = re.sub(pattern, rewording, text)
    return " ".join(text.split())


@cache
def _rewordings() -> dict[str, str]:
    tables = tomllib.loads(files(__package__).joinpath("rewordings.toml").read_text("utf-8"))
    return {old.replace("NUMBER", NUMBER): new for table in tables.values() for old, new in table.items()}


def _phrases(text: str, lexicon: Lexicon) -> Iterator[Phrase]:
    place = 0
    while word := ANY_WORD.search(text, place):
        yield (phrase := _phrase(text, word, lexicon))
        place = word.start() + len(phrase.words)


def _phrase(text: str, word: re.Match[str], lexicon: Lexicon) -> Phrase:
    """The longest known phrase that begins with the word, and of two as long the earlier; or else the
    word."""
    # `re` stops at the first alternative that fits, so try each longer run of whole words too.
    place, found = word.start(), []
    ends = [end.end() for end in islice(WORD_END.finditer(text, place), LONGEST_PHRASE)]
    for pattern, meaning in lexicon:
        if (first := pattern.match(text, place)) and first.end() >= word.end():
            longer = (pattern.fullmatch(text, place, end) for end in reversed(ends) if end > first.end())
            match = next(filter(None, longer), first)
            if (means := meaning(match) if callable(meaning) else meaning) or not callable(meaning):
                found.append(Phrase(means, match[0]))
    return max(
        found, key=lambda phrase: len(phrase.words), default=Phrase(WORD if ideas(word[0]) else {}, word[0])
    )


def _names() -> Names:
    skills = library().values()
    return tuple(
        (names, (("skill", skill.name), *implied.items()))
        for skill in skills
        for names, implied in skill.names.items()
    )


@cache
def _lexicon(correcting: bool, names: Names, thing: str, place: str) -> Lexicon:
    tables: list[Mapping[str, Meaning]] = [degrees.CORRECTIONS] * correcting
    slots = {"*thing": thing, "*place": place}
    skills = {_pattern(phrases, slots): _filled(dict(meaning), phrases) for phrases, meaning in names}
    tables += [vocabulary.ORDER, skills, FIGURES]
    tables += [
        degrees.COMPARATIVES if correcting else degrees.BETWEEN_STEPS,
        vocabulary.DIRECTIONS,
        vocabulary.MANNER,
        dict.fromkeys(vocabulary.DESCRIPTIVE, WORD),
        {f"(?!(?:it|thing|part|can|load)\\b)(?:{thing})": {"mention": True}} if thing.endswith("|it") else {},
    ]
    return [
        (re.compile(f"(?:{pattern}){BREAK}"), meaning)
        for table in tables
        for pattern, meaning in table.items()
    ]


def _filled(meaning: Options, names: str) -> Meaning:
    """With the words that stand for `*thing`, and then for `*place`. "It" adds nothing."""

    def read(match: re.Match[str]) -> Options:
        said = zip(("thing", "place"), filter(None, match.groups()), strict=False)
        return meaning | {option: words for option, words in said if words != "it"}

    return read if "*" in names else meaning


def _pattern(names: str, slots: Mapping[str, str]) -> str:
    """See `Skill.names`."""

    def either(token: str) -> str:
        if token in slots:
            return f"({slots[token]})"
        if token.count("(") != token.count(")"):
            raise Refusal(f'The name "{names.strip()}" has a space inside brackets. Join those words by _.')
        choices = sorted(token.strip("()").split("/"), key=len, reverse=True)
        return "|".join(GAP.join(ing(re.escape(word)) for word in choice.split("_")) for choice in choices)

    def phrase(tokens: list[str]) -> str:
        first = next(index for index, token in enumerate(tokens) if token[0] != "(")
        before = "".join(f"(?:(?:{either(token)})[ -]{OWN})?" for token in tokens[:first])
        after = "".join(
            f"(?:{GAP}(?:{either(token)})){'?' * (token[0] == '(')}" for token in tokens[first + 1 :]
        )
        return f"{before}(?:{either(tokens[first])}){after}"

    return "|".join(
        phrase(name.split())
        for name in sorted(names.lower().split(","), key=len, reverse=True)
        if name.strip()
    )
