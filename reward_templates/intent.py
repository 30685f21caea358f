"""Reads an intent into stages of actions. Every word is accounted for, or the intent is refused."""

import difflib
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from p2p.reward_templates.vocabulary import (
    CAUSES,
    CONNECTORS,
    FILLER,
    KNOWS,
    MODIFIERS,
    NOT,
    VERBS,
    Meaning,
    Options,
)

TRAVELS = ("walk", "run", "move", "swim", "crawl", "hop")
TURNS = ("turn", "spin")
AERIAL = ("jump", "flip", "hop")
# Verbs of different groups can be done at once.
GROUPS = dict.fromkeys(TRAVELS, "travel") | dict.fromkeys(TURNS, "turn") | {"crouch": "crouch"}
# Options that, said with no verb, mean standing.
STANCES = {"still", "in_place", "upright", "no_falls", "limbs"}
# Options that give an action an end of its own.
EXTENTS = {"angle", "around", "count"}
LANDINGS = STANCES | {"softly", "smoothly", "steadily", "no_flips", "off_floor"}

LONGEST_PHRASE = 12  # words
PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
BREAK = r"(?:(?<!\w)|(?!\w))"
Lexicon = list[tuple[re.Pattern[str], Meaning]]


def compiled(*tables: Mapping[str, Meaning]) -> Lexicon:
    return [(re.compile(f"(?:{words}){BREAK}"), means) for table in tables for words, means in table.items()]


LEXICON = compiled(
    VERBS, MODIFIERS, {pattern: {"connector": word} for pattern, word in CONNECTORS.items()}, {FILLER: {}}
)


class Refusal(ValueError):
    """The built-in author cannot express the intent, or the robot cannot do it."""

    def __init__(self, reason: str, knows: str = KNOWS) -> None:
        super().__init__(
            f"{reason}\nThe built-in author knows:\n{knows}\n"
            "For anything else, use a model: set GEMINI_API_KEY or OPENAI_API_KEY, "
            "or pass --model provider:name."
        )
        self.reason = reason


@dataclass
class Action:
    verb: str = ""
    options: Options = field(default_factory=dict)
    words: dict[str, str] = field(default_factory=dict)
    """The words that gave the verb and each option."""

    def add(self, options: Options, words: Mapping[str, str]) -> None:
        for name, value in options.items():
            if name == "off_floor":
                value = self.options.pop(name, ()) + value
            # Two counts never agree: "two double backflips" are four.
            if name in self.options and (self.options[name] != value or name == "count"):
                raise Refusal(f'"{self.words[name]}" and "{words[name]}" cannot both apply to one action.')
            self.options[name], self.words[name] = value, words[name]

    def take(self, option: str, default: Any = None) -> Any:
        """Whatever no behaviour takes is refused, so that nothing is dropped."""
        return self.options.pop(option, default)

    def accept(self, *options: str) -> None:
        """Take options that the behaviour's criteria hold it to anyway."""
        for option in options:
            self.take(option)

    def has(self, *options: str) -> bool:
        return any(option in self.options for option in options)


def read(intent: str) -> list[list[Action]]:
    """Stages in order, each with the actions that happen at once."""
    stages: list[list[Action]] = []
    listing = False
    for connector, clause in _whole_clauses(intent):
        last = stages[-1] if stages else []
        if not last:
            clause.take("first")
        if clause.verb == "land":
            _land(clause, last)
        elif not clause.verb and last and connector != "then" and not _stops(clause, last, connector):
            last[-1].add(clause.options, clause.words)
        else:
            # As in "walk, turn left and walk": the last "and" of a list is one more comma.
            connector = "pause" if listing and connector == "and" else connector
            listing = connector == "pause"
            _place(clause if clause.verb else implied(clause, last), connector, stages)
    if not stages:
        raise Refusal("The intent names no action.")
    for action in (action for stage in stages for action in stage):
        jump_or_hop(action)
    return stages


def jump_or_hop(action: Action) -> None:
    """Jumps are counted, and hopping goes on."""
    if action.verb == "jump" and action.has("endless", "seconds") and not action.has("count"):
        action.verb = "hop"
    elif action.verb == "hop" and action.has("count"):
        action.verb = "jump"


def _land(landing: Action, stage: list[Action]) -> None:
    flight = next((action for action in stage if action.verb in AERIAL), None)
    if not flight:
        raise Refusal(f'"{landing.words["verb"]}" needs a jump, a hop or a flip before it.')
    if others := sorted(landing.options.keys() - LANDINGS):
        raise Refusal(f'The built-in author cannot apply "{landing.words[others[0]]}" to a landing.')
    flight.add(landing.options, landing.words)


def _stops(clause: Action, stage: list[Action], connector: str) -> bool:
    """As in "walk and stay still", which can only mean one after the other."""
    return clause.has("still") and connector != "while" and stage[-1].verb in (*TRAVELS, *TURNS)


def implied(clause: Action, before: list[Action]) -> Action:
    """The action of a clause with no verb: "then stay still", or "run forward, then backward"."""
    paces = {"pace", "speed", "rate"}
    if len(before) == 1 and before[0].verb in (*TRAVELS, *TURNS) and clause.has("direction", *paces):
        replaced = {"rotary", "in_place", *(paces if clause.has(*paces) else ())}
        kept = {name: value for name, value in before[0].options.items() if name not in replaced}
        return Action(before[0].verb, kept | clause.options, before[0].words | clause.words)
    if not clause.has(*STANCES):
        raise Refusal(f'"{" ".join(dict.fromkeys(clause.words.values()))}" names no action.')
    return Action("stand", clause.options, clause.words | {"verb": "stand"})


def _place(action: Action, connector: str, stages: list[list[Action]]) -> None:
    if not stages or not _may_overlap(stages[-1][-1], connector, action):
        stages.append([action])
        return
    last = stages[-1]
    clashes = [other for other in last if not compatible(other, action)]
    if not clashes:
        last.append(action)
    elif merged := _merged(clashes[0], action, connector) or _merged(action, clashes[0], connector):
        last[last.index(clashes[0])] = merged
        if not all(compatible(other, merged) for other in last if other is not merged):
            raise Refusal(f'"{action.words["verb"]}" cannot be done along with all the rest.')
    elif connector == "while":
        raise Refusal(
            f'"{clashes[0].words["verb"]}" and "{action.words["verb"]}" cannot be done at once. '
            'For one after the other, join them by "then".'
        )
    else:
        stages.append([action])


def compatible(one: Action, other: Action) -> bool:
    return one.verb in GROUPS and other.verb in GROUPS and GROUPS[one.verb] != GROUPS[other.verb]


def _may_overlap(before: Action, connector: str, action: Action) -> bool:
    if connector in ("then", "while"):
        return connector == "while"
    was_lasting, lasting = (
        re.search(r"ing\b|\blow\b|crouched|balance", a.words["verb"]) for a in (before, action)
    )
    ends = before.has("seconds", *EXTENTS) or action.has(*EXTENTS)
    return bool(lasting or (not ends and (connector == "and" or was_lasting)))


def _merged(host: Action, guest: Action, connector: str) -> Action | None:
    """`host`, if `guest` only says how it is done: "hop while balancing on one leg"."""
    at_once = connector == "while"
    if guest.verb == "balance" and (at_once or not guest.has("limbs")):
        host.add({"no_falls": True}, {"no_falls": guest.words["verb"]})
    elif not (
        (guest.verb == "stand" and at_once and guest.has("limbs"))
        or (guest.verb == "stand" and guest.has("still") and host.verb in ("reach", "push"))
        or (guest.verb == "move" and at_once and host.verb in TRAVELS)
    ):
        return None
    host.add(guest.options, guest.words)
    return host


def _whole_clauses(intent: str) -> Iterator[tuple[str, Action]]:
    """Clauses, with words that open a step, as in "then, slowly, walk", joined to the verb that follows."""
    opening: Action | None = None
    begun = False
    for connector, clause in _clauses(intent):
        # "Stay still and jump" and "run, then backward, and jump" each hold a step with no verb.
        own_step = opening and (
            opening.has("still") or (begun and (opening.has("direction") or connector == "and"))
        )
        if opening and connector != "then" and not (clause.verb and own_step):
            clause.add(opening.options, opening.words)
            connector = "then"
        elif opening:
            yield "then", opening
        opening = clause if connector == "then" and not clause.verb else None
        if not opening:
            begun = True
            yield connector, clause
    if opening:
        yield "then", opening


def _clauses(intent: str) -> Iterator[tuple[str, Action]]:
    """Each clause, with the connector before it."""
    connector, clause, joining = "then", Action(), ""
    for meaning, words in tokens(plain(intent)):
        options = dict(meaning)
        verb, following = options.pop("verb", ""), options.pop("connector", "")
        if (following or (verb and clause.verb)) and (clause.verb or clause.options):
            yield connector, clause
            connector, clause, joining = following or "while", Action(), words
        elif following and connector != "then" and following != "pause":
            connector, joining = following, words
        if verb:
            clause.verb, clause.words["verb"] = verb, words
        clause.add(options, dict.fromkeys(options, words))
    if clause.verb or clause.options:
        yield connector, clause
    elif joining and connector in ("then", "while"):
        raise Refusal(f'"{joining}" needs an action after it.')


def plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).lower().translate(PLAIN_MARKS)
    return " ; ".join(" ".join(line.split()) for line in text.splitlines() if line.strip())


def tokens(text: str, lexicon: Lexicon = LEXICON, knows: str = KNOWS) -> Iterator[tuple[Options, str]]:
    """The meaning and the words of each phrase of a `plain` text but the fillers."""
    negation = previous = ""
    while text := text.lstrip():
        if negation and (more := re.match(r"(?:, )?n?or ", text)):
            text = "without " + text[more.end() :]
        meaning, words = _phrase(text, lexicon, knows)
        negated = bool(re.match(NOT, words)) and "flag" not in meaning  # "no need to" negates no one word
        # In "without turning left", "left" is part of the negation, and must not become the way to go.
        extends = meaning and not negated and not meaning.keys() & {"connector", "verb", "seconds", "speed"}
        if negation and (extends or re.match(r"(?:,|and) (?!keep|stay)\w+ing\b", text)):
            raise Refusal(
                f'The built-in author cannot tell how far the negation "{negation}" reaches into '
                f'"{_excerpt(text)}". Put it last, or repeat "without" for each thing to avoid.'
            )
        if previous == "at" and meaning.keys() == {"count"}:
            raise Refusal(f'"at {words}" needs a unit, such as "m/s" or "rad/s".')
        if meaning:
            negation = words if negated else ""
            yield meaning, words
        text, previous = text[len(words) :], words


def _phrase(text: str, lexicon: Lexicon, knows: str) -> tuple[Options, str]:
    """The longest known phrase that the text starts with."""
    # `re` stops at the first alternative that fits, so try each longer run of whole words too.
    ends = [word.end() for word in islice(re.finditer(r"\w+|°", text), LONGEST_PHRASE)]
    found = []
    for pattern, meaning in lexicon:
        if first := pattern.match(text):
            longer = (pattern.fullmatch(text, 0, end) for end in reversed(ends) if end > first.end())
            found.append((next(filter(None, longer), first), meaning))
    if not found:
        raise Refusal(_unknown(text, lexicon, knows))
    match, meaning = max(found, key=lambda option: option[0].end())
    return meaning(match) if callable(meaning) else meaning, match[0]


def _unknown(text: str, lexicon: Lexicon, knows: str) -> str:
    word = text.split()[0].rstrip(",;.!?")[:40]
    known = [
        name
        for name in re.findall("[a-z]+", knows)
        if any(p.fullmatch(name) for p, means in lexicon if means)
    ]
    close = difflib.get_close_matches(word, known, n=1, cutoff=0.75)
    guess = f'Did you mean "{close[0]}"?' if close else ""
    cause = next((cause for pattern, cause in CAUSES.items() if re.match(pattern, text)), guess)
    place = "" if _excerpt(text) == word else f' in "{_excerpt(text)}"'
    return f'The built-in author cannot express "{word}"{place}. {cause}'.strip()


def _excerpt(text: str) -> str:
    return " ".join(text.lstrip(", ").split()[:6])[:60].rstrip(",;.!?")
