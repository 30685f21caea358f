"""Reads an intent into stages of actions. Every word is accounted for, or the intent is refused."""

import difflib
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal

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
REPEATS = ("count", "endless")
MOST_SUGGESTED_STEPS = 6
SETTING_APART = set("():\"'`-")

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
    joined: str = field(default="", compare=False)
    """The connector before it."""
    repeat_stands: Literal["", "before", "after", "apart"] = field(default="", compare=False)
    """Where its count or "repeatedly" is written: beside the verb, or apart from it as in "jump, twice"."""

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


def read(intent: str, strict: bool = True) -> list[list[Action]]:
    """Stages in order, each with the actions that happen at once.

    Without `strict`, a sentence with two meanings takes the nearer: for one whose criteria are frozen.
    """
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
            if clause.has(*REPEATS):
                last[-1].repeat_stands = "apart"
        else:
            action = clause if clause.verb else implied(clause, last)
            action.joined = connector
            if not clause.verb and action.has(*REPEATS):
                action.repeat_stands = "apart"
            # As in "walk, turn left and walk": the last "and" of a list is one more comma.
            connector = "pause" if listing and connector == "and" else connector
            listing = connector == "pause"
            _place(action, connector, stages)
    if not stages:
        raise Refusal("The intent names no action.")
    for index, stage in enumerate(stages if strict else []):
        for action in stage:
            _require_clear_way(action, index, stages)
            _require_clear_repeat(action, index, stages)
    for action in (action for stage in stages for action in stage):
        jump_or_hop(action)
    return stages


def _require_clear_way(action: Action, index: int, stages: list[list[Action]]) -> None:
    """Going "back" is going backward only while that is also the way that it came."""
    words = action.words.get("direction", "")
    if action.options.get("direction") != "backward" or "backward" in words:
        return
    if action.verb not in (*TRAVELS, "jump"):
        return
    earlier = [other for stage in stages[:index] for other in stage]
    ways = [a.options.get("direction", "forward") for a in earlier if a.verb in (*TRAVELS, "jump")]
    opposites = {"forward": "backward", "backward": "forward", "left": "right", "right": "left"}

    def going(way: str) -> str:
        verb = "move" if action.words["verb"] == words else action.words["verb"]
        new = replace(action, words=action.words | {"verb": verb, "direction": way})
        steps = _swapped(stages, action, new)
        if action.verb == "swim":  # the longest of steps
            steps = [[_brief(other) for other in stage] for stage in steps]
        if action.joined == "and":  # "turn and walk back"
            steps[index : index + 1] = [[other] for other in steps[index]]
        return _sentence(steps)

    if any(other.verb in TURNS for other in (*earlier, *stages[index])):
        if action.verb == "jump":  # no direction would help it there
            return
        other_meaning = f'To go on the way that it then faces, say "{going("forward")}"'
    elif ways and ways[-1] != "forward" and "back" in words.split():
        other_meaning = f'To go the opposite way to before, say "{going(opposites[ways[-1]])}"'
    elif earlier and earlier[-1].verb == "crouch" and words.endswith(" up"):
        rising = [*stages[:index], [Action("stand", words={"verb": "stand up"})], *stages[index + 1 :]]
        other_meaning = f'To rise, say "{_sentence(rising)}"'
    else:
        return
    raise Refusal(
        f'"{words}" has two meanings here. {other_meaning}. To back away, say "{going("backward")}".'
    )


def _require_clear_repeat(action: Action, index: int, stages: list[list[Action]]) -> None:
    """A count or a repeat must not be one that could also cover the steps around its own."""
    option = next((name for name in REPEATS if action.has(name)), None)
    if not option or action.options.get("count") == 1:
        return
    words, following = action.words[option], stages[index + 1][0] if index + 1 < len(stages) else None
    if words == "repeatedly" and action.verb not in (*TRAVELS, *TURNS, *AERIAL) and len(stages) == 1:
        raise Refusal(
            f'"{action.words["verb"]}" is held, so "{words}" does not say what comes between. '
            'Write the steps out, as in "crouch, then stand, then crouch, then stand".'
        )
    if action.repeat_stands == "before":
        if not following:
            return
        if words.startswith("keep"):  # "keep jumping and turning"
            unclear = bool(re.search(r"ing\b", following.words["verb"]))
        elif re.search(r"time|x\b|^x|ice$|ly$", words):  # "twice, jump and turn"
            unclear = True
        else:  # "3 jumps and turns"
            plural = following.words["verb"].endswith("s") and not following.has("count")
            unclear = option == "count" and following.joined == "and" and plural
        scope = range(index, len(stages))
    else:
        shares_step = action is not stages[index][0] and action.joined != "while" and words == "repeatedly"
        # Nobody asks for four left turns on the spot, or for a walk over and over: they mean the whole round.
        repeatable = action.verb in (*AERIAL, "spin")
        attached = action.repeat_stands == "after" and action.joined != "and" and repeatable
        repeats = option == "count" or words in ("repeatedly", "continuously")
        unclear, scope = shares_step or bool(index and repeats and not attached), range(index + 1)
    if unclear:
        raise Refusal(
            f'"{words}" could repeat "{action.words["verb"]}" alone, or several steps. '
            + _repeat_advice(action, option, scope, stages)
        )


def _repeat_advice(action: Action, option: str, scope: range, stages: list[list[Action]]) -> str:
    single = replace(action, options={name: v for name, v in action.options.items() if name != option})
    once = _swapped(stages, action, single)
    steps = [[_brief(other) for other in once[place]] for place in scope]
    if len(steps) == 1:  # "walk and turn left repeatedly"
        steps = [[other] for other in steps[0]]
    count = action.options.get("count", 2)
    rounds = int(count) if 2 <= count <= MOST_SUGGESTED_STEPS / len(steps) else 2
    written_out = _sentence([*once[: scope[0]], *steps * rounds, *once[scope[-1] + 1 :]])
    advice = f'To repeat several, write each round out, as in "{written_out}".'
    if option == "count" and action.verb in (*AERIAL, *TURNS):
        words = {name: said for name, said in action.words.items() if name != option}
        alone = replace(action, words=words | {"count": f"{count:g} times"})
    elif option == "endless" and action.verb in ("jump", "hop", *TURNS):
        verb = {"jump": "jumping", "hop": "hopping", "turn": "turning", "spin": "spinning"}[action.verb]
        alone = replace(single, words=action.words | {"verb": f"keep {verb}", "around": ""})
    else:
        return advice
    return f'For that one alone, say "{_sentence(_swapped(stages, action, alone))}". {advice}'


def _swapped(stages: list[list[Action]], old: Action, new: Action) -> list[list[Action]]:
    return [[new if action is old else action for action in stage] for stage in stages]


def _brief(action: Action) -> Action:
    """Several steps of the usual length would not fit in an episode."""
    if action.verb not in TRAVELS or action.has("seconds", "count"):
        return action
    return replace(
        action, options=action.options | {"seconds": 4}, words=action.words | {"seconds": "for 4 s"}
    )


def _sentence(stages: list[list[Action]]) -> str:
    """In the person's own words, with every join made plain."""

    def said(action: Action) -> str:
        words = {name: text for name, text in action.words.items() if name == "verb" or action.has(name)}
        if action.verb == "turn" and action.has("count"):
            quarter = action.has("direction") and not action.has("around")
            each = action.options.get("angle", math.pi / 2 if quarter else 2 * math.pi)
            degrees = f"{math.degrees(action.options['count'] * each):g} degrees"
            words |= {"verb": "turn", "count": "", "around": "", "angle": degrees}
        elif re.fullmatch(rf"{action.verb}\w?ing", words["verb"]) and not action.has("endless"):
            words["verb"] = action.verb
        elif "pace" in words and re.match("sprint|dash", words["verb"]) and words["pace"] != words["verb"]:
            words["verb"] = action.verb  # "sprint, then slowly"
        leads = {"speed": "at ", "rate": "at ", "off_floor": "with "}
        phrases = dict.fromkeys(leads.get(name, "") + text for name, text in words.items() if text)
        return re.sub(rf"with (?={NOT})", "", " ".join(phrases))

    return ", then ".join(" while ".join(map(said, stage)) for stage in stages)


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
            clause.repeat_stands = clause.repeat_stands or opening.repeat_stands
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
    apart = False
    for meaning, words in _phrases(plain(intent), LEXICON, KNOWS):
        if not meaning:
            apart |= words in SETTING_APART or words in ("do", "does", "doing")
            continue
        options = dict(meaning)
        verb, following = options.pop("verb", ""), options.pop("connector", "")
        if (following or (verb and clause.verb)) and (clause.verb or clause.options):
            yield connector, clause
            connector, clause, joining = following or "while", Action(), words
        elif following and connector != "then" and following != "pause":
            connector, joining = following, words
        if options.keys() & REPEATS:
            clause.repeat_stands = "before" if not clause.verb else "apart" if apart else "after"
        apart = False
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
    return ((meaning, words) for meaning, words in _phrases(text, lexicon, knows) if meaning)


def _phrases(text: str, lexicon: Lexicon, knows: str) -> Iterator[tuple[Options, str]]:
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
