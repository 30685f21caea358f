"""One clause of a correction, put together from its phrases."""

import re
from dataclasses import dataclass, field, replace

from p2p.reward_templates.intent import Action, Refusal
from p2p.reward_templates.steering.phrases import Wish
from p2p.reward_templates.vocabulary import Options

# The options that state a figure on each axis.
FIGURES = {
    "speed": ("speed", "rate"),
    "height": ("height", "distance"),
    "length": ("distance",),
    "time": ("seconds",),
}
Token = tuple[Options, str]


@dataclass
class Clause:
    connector: str
    words: str
    action: Action = field(default_factory=Action)
    """The verb, if any, and the options of intents."""
    wishes: list[Wish] = field(default_factory=list)
    nouns: list[str] = field(default_factory=list)
    """The axes that it names: "the speed"."""
    flags: set[str] = field(default_factory=set)
    step: int | None = None
    replaces: Action | None = None
    """What follows "instead of"."""

    @property
    def modifiers(self) -> list[str]:
        """Its options, less those that come with the verb, as the direction of "backflip" does."""
        return [
            name for name in self.action.options if self.action.words[name] != self.action.words.get("verb")
        ]

    @property
    def modifies(self) -> bool:
        """It says more than the name of an action."""
        return bool(self.modifiers or self.wishes or self.flags & {"reverse", "one more"})

    @property
    def aside(self) -> bool:
        """As in "good jump" or "same speed"."""
        prefers = self.flags & {"instead", "drop"} or (self.action.verb and "better" in self.words)
        return "praise" in self.flags and not self.modifies and not prefers

    @property
    def complains(self) -> bool:
        """As in "it walks too fast", whose verb asks for no walk."""
        return bool(self.wishes) and all(wish.complaint for wish in self.wishes)


def clause_of(connector: str, phrases: list[Token]) -> Clause:
    clause = Clause(connector, " ".join(words for _, words in phrases))
    phrases = list(phrases)
    while (at := next((i for i, (m, _) in enumerate(phrases) if "wish" in m), None)) is not None:
        clause.wishes.append(_sized(phrases, at))
    for meaning, words in phrases:
        options = dict(meaning)
        if options.keys() & {"factor", "percent"}:
            raise Refusal(f'"{words}" needs a word such as "faster" beside it.')
        clause.flags |= {options.pop("flag")} if "flag" in options else set()
        clause.nouns += [options.pop("noun")] if "noun" in options else []
        clause.step = options.pop("step", clause.step)
        if "verb" in options:
            clause.action.verb, clause.action.words["verb"] = options.pop("verb"), words
        clause.action.add(options, dict.fromkeys(options, words))
    if "again" in clause.flags and clause.action.verb and not clause.modifies:
        clause.flags.add("one more")
    return clause


def _sized(phrases: list[Token], at: int) -> Wish:
    """Takes a comparative out of the phrases, along with the size that is given before or after it."""
    meaning, words = phrases.pop(at)
    wish = replace(meaning["wish"], words=words)
    figures = {"percent", *FIGURES.get(wish.axis, ())}
    by = at + 1 < len(phrases) and phrases[at][0].get("flag") == "by"
    ratio = {"count"} if at and re.search(r"(x|times|twice)$", phrases[at - 1][1]) else set()
    places = [(at - 1, figures | ratio | {"factor"}), (at + by, figures if by else {"factor"})]
    for place, sizes in places if not wish.exact else ():
        if not (0 <= place < len(phrases) and phrases[place][0].keys() <= sizes):
            continue
        [(kind, size)] = phrases.pop(place)[0].items()
        if kind == "percent":
            kind, size = (
                "count",
                1 + size / 100 if wish.sign > 0 else 1 / (1 - size / 100) if size < 100 else 0,
            )
        if kind in ("factor", "count"):
            wish = replace(wish, factor=size, exact=kind == "count")
        else:
            wish = replace(wish, by=(kind, size), exact=True)
        break
    if wish.factor <= 1 or (wish.by and not wish.by[1]):
        raise Refusal(f'The figure with "{words}" leaves nothing to aim at.')
    return wish


def check(clause: Clause) -> None:
    options = clause.action.options
    complains = (clause.complains or "wrong" in clause.words) and not clause.modifiers
    if "describes" in clause.flags and not complains and not clause.flags & {"drop", "praise"}:
        raise Refusal(f'"{clause.words}" tells what it does. Say what it should do.')
    if "by" in clause.flags and options.keys() & {"speed", "rate", "height", "distance", "seconds"}:
        raise Refusal(f'"{clause.words}" needs a word such as "faster" right before it.')
    axes = [wish.axis for wish in clause.wishes]
    for axis in clause.nouns if not clause.flags & {"drop", "praise"} else ():
        if axis not in axes and not options.keys() & {*FIGURES.get(axis, ()), "pace", "smoothly", "softly"}:
            raise Refusal(f'"{clause.words}" does not say whether there should be more or less of it.')
