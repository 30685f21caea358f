"""Reads an intent into stages of actions. Every word is accounted for, or the intent is refused."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from p2p.reward_templates.vocabulary import CONNECTORS, FILLER, KNOWS, MODIFIERS, VERBS, Options

TRAVELS = ("walk", "run", "move", "swim", "crawl", "hop")
# Verbs of two different groups can be done at once if they are paired here.
GROUPS = dict.fromkeys(TRAVELS, "travel") | {"turn": "turn", "spin": "turn", "crouch": "crouch"}
TOGETHER = ({"travel", "turn"}, {"travel", "crouch"}, {"turn", "crouch"})
AERIAL = ("jump", "flip", "hop")


class Refusal(ValueError):
    """The built-in author cannot express the intent, or the robot cannot do it."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"{reason}\nThe built-in author knows:\n{KNOWS}\n"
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
            if self.options.setdefault(name, value) != value:
                raise Refusal(f'"{self.words[name]}" and "{words[name]}" cannot both apply to one action.')
            self.words[name] = words[name]

    def take(self, option: str, default: Any = None) -> Any:
        """Whatever no behaviour takes is refused, so that nothing is dropped."""
        return self.options.pop(option, default)


def read(intent: str) -> list[list[Action]]:
    """Stages in order, each with the actions that happen at once."""
    stages: list[list[Action]] = []
    opening = Action()
    for connector, clause in _clauses(intent):
        last = stages[-1] if stages else []
        if clause.verb == "land":
            if not any(action.verb in AERIAL for action in last):
                raise Refusal(f'"{clause.words["verb"]}" needs a jump, a hop or a flip before it.')
            next(a for a in last if a.verb in AERIAL).add(clause.options, clause.words)
        elif not clause.verb and last and connector != "then" and not _stops(clause, last, connector):
            last[-1].add(clause.options, clause.words)
        elif not clause.verb and not clause.options.keys() & {"still", "upright", "no_falls"}:
            if last:
                raise Refusal(f'"{" ".join(clause.words.values())}" needs an action of its own.')
            opening.add(clause.options, clause.words)
        elif not clause.verb and not last:
            opening.add(clause.options, clause.words)
        else:
            clause.verb, clause.words["verb"] = clause.verb or "stand", clause.words.get("verb", "stand")
            clause.add(opening.options, opening.words)
            opening = Action()
            _place(clause, connector, stages)
    if not stages:
        if not opening.options.keys() & {"still", "upright", "no_falls"}:
            raise Refusal("The intent names no action.")
        stages = [[Action("stand", opening.options, opening.words | {"verb": "stand"})]]
    return stages


def _stops(clause: Action, stage: list[Action], connector: str) -> bool:
    """As in "walk and stay still", which can only mean one after the other."""
    return "still" in clause.options and connector == "and" and stage[-1].verb in (*TRAVELS, "turn", "spin")


def _place(action: Action, connector: str, stages: list[list[Action]]) -> None:
    last = stages[-1] if stages else []
    clashes = [other for other in last if {GROUPS.get(other.verb), GROUPS.get(action.verb)} not in TOGETHER]
    if last and connector != "then" and not clashes:
        last.append(action)
    elif last and connector != "then" and action.verb == "balance" and "limbs" not in action.options:
        last[-1].add(action.options | {"no_falls": True}, action.words | {"no_falls": action.words["verb"]})
    elif last and connector == "while":
        raise Refusal(f'"{clashes[0].words["verb"]}" and "{action.words["verb"]}" cannot be done at once.')
    else:
        stages.append([action])


def _clauses(intent: str) -> Iterator[tuple[str, Action]]:
    """Each clause, with the connector before it."""
    connector, clause = "then", Action()
    for kind, meaning, words in _tokens(intent):
        options = {name: value for name, value in meaning.items() if name != "verb"}
        if kind == "connector" or (kind == "verb" and clause.verb):
            if clause.verb or clause.options:
                yield connector, clause
            elif connector == "then":
                continue
            connector, clause = meaning.get("connector", "while"), Action()
        if kind == "verb":
            clause.verb, clause.words["verb"] = meaning["verb"], words
        if kind != "connector":
            clause.add(options, dict.fromkeys(options, words))
    if clause.verb or clause.options:
        yield connector, clause


def _tokens(intent: str) -> Iterator[tuple[str, Options, str]]:
    text = " ".join(unicodedata.normalize("NFKC", intent).lower().replace("\u2019", "'").split()).strip(
        "\"' "
    )
    lexicon = [
        *(("verb", pattern, meaning) for pattern, meaning in VERBS.items()),
        *(("modifier", pattern, meaning) for pattern, meaning in MODIFIERS.items()),
        *(("connector", pattern, {"connector": word}) for pattern, word in CONNECTORS.items()),
        ("filler", FILLER, {}),
    ]
    while text := text.lstrip():
        found = [(m, kind, meaning) for kind, pattern, meaning in lexicon for m in _matches(pattern, text)]
        if not found:
            word = re.split(r"[ ,;]", text)[0].rstrip(".!")
            raise Refusal(f'The built-in author cannot express "{word}" in "{text[:60]}".')
        match, kind, meaning = max(found, key=lambda option: option[0].end())
        if kind != "filler":
            yield kind, meaning(match) if callable(meaning) else meaning, match[0].strip(", ")
        text = text[match.end() :]


def _matches(pattern: str, text: str) -> Iterator[re.Match[str]]:
    """Matches at the start that end between words, of every length: `re` alone stops at the first."""
    for end in re.finditer(r"\w\b|[^\w\s](?!\d)", text[:80]):
        if match := re.fullmatch(pattern, text[: end.end()]):
            yield match
