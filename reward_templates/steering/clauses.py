"""Reads a remark into clauses. Every word is accounted for, or the remark is refused."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from p2p.reward_templates.intent import LEXICON, Action, Refusal, compiled, plain, tokens
from p2p.reward_templates.steering.phrases import KNOWS, PHRASES, REWORDINGS, Wish
from p2p.reward_templates.vocabulary import Options

MAX_CHARACTERS = 2000
WORDS = compiled(PHRASES) + LEXICON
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
    def modifies(self) -> bool:
        """It says more than the name of an action."""
        own = self.action.words.get("verb")
        said = any(self.action.words[name] != own for name in self.action.options)
        return bool(said or self.wishes or self.flags & {"reverse", "one more"})

    @property
    def aside(self) -> bool:
        """As in "good jump" or "same speed"."""
        return "praise" in self.flags and not self.modifies and not self.flags & {"instead", "drop"}


def read_remark(text: str) -> list[Clause]:
    if len(text) > MAX_CHARACTERS:
        raise Refusal(f"A correction has at most {MAX_CHARACTERS} characters.")
    text = plain(text)
    for pattern, rewording in REWORDINGS.items():
        text = re.sub(pattern, rewording, text)
    clauses: list[Clause] = []
    for connector, phrases in _split(text):
        clause = _clause(connector, phrases)
        if clauses and clause.nouns and not clause.modifies and not clause.flags:
            clause.flags = clauses[-1].flags & {"drop", "praise"}  # "forget the speed and the height"
        _check(clause)
        if not (clauses and _absorbs(clauses[-1], clause)):
            clauses.append(clause)
    clauses = _with_replacements(clauses)
    _prefer_the_exact(clauses)
    for clause in clauses:
        if not (clause.aside or clause.action.verb or clause.modifies or clause.nouns):
            raise Refusal(f'"{clause.words}" does not say what to change.')
    if all(clause.aside for clause in clauses):
        raise Refusal("That asks for no change.")
    return clauses


def _split(text: str) -> Iterator[tuple[str, list[Token]]]:
    """The phrases of each clause, with the connector before them."""
    connector, joining = "", ""
    phrases: list[Token] = []
    for meaning, words in tokens(text, WORDS, KNOWS):
        following = meaning.get("connector")
        if phrases and (following or ("verb" in meaning and any("verb" in m for m, _ in phrases))):
            yield connector, phrases
            connector, phrases = "while", []
            if following:
                connector, joining = following, words
        elif following and following != "pause" and connector != "then":
            connector, joining = following, words
        if not following:
            phrases.append((meaning, words))
    if phrases:
        yield connector, phrases
    elif connector in ("then", "while", "instead of"):
        raise Refusal(f'"{joining}" needs an action after it.')


def _clause(connector: str, phrases: list[Token]) -> Clause:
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
    return clause


def _sized(phrases: list[Token], at: int) -> Wish:
    """Takes a comparative out of the phrases, along with the size that is given before or after it."""
    meaning, words = phrases.pop(at)
    wish = replace(meaning["wish"], words=words)
    figures = {"percent", *FIGURES.get(wish.axis, ())}
    by = at + 1 < len(phrases) and phrases[at][0].get("flag") == "by"
    places = [(at - 1, figures | {"factor", "count"}), (at + by, figures if by else {"factor"})]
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


def _check(clause: Clause) -> None:
    options = clause.action.options
    complains = any(wish.complaint for wish in clause.wishes) or "wrong" in clause.words
    if "describes" in clause.flags and not complains and not clause.flags & {"drop", "praise"}:
        raise Refusal(f'"{clause.words}" tells what it does. Say what it should do.')
    axes = [wish.axis for wish in clause.wishes]
    for axis in clause.nouns if not clause.flags & {"drop", "praise"} else ():
        if axis not in axes and not options.keys() & {*FIGURES.get(axis, ()), "pace", "smoothly", "softly"}:
            raise Refusal(f'"{clause.words}" does not say whether there should be more or less of it.')


def _absorbs(last: Clause, clause: Clause) -> bool:
    """Joins a clause with no verb to its action: "run slower, about 1 m/s", "softer when landing"."""
    apart = (last.flags | clause.flags) & {"drop"} or last.aside or clause.aside
    if apart or clause.connector in ("then", "instead of") or last.connector == "instead of":
        return False
    names = clause.connector == "while" and not last.action.verb and not clause.modifies
    if (clause.action.verb and not names) or (None not in (last.step, clause.step)):
        return False
    last.action.verb = last.action.verb or clause.action.verb
    last.action.add(clause.action.options, clause.action.words)
    last.action.words = clause.action.words | last.action.words
    last.words += f", {clause.words}"
    last.wishes += clause.wishes
    last.flags |= clause.flags
    last.step = clause.step if last.step is None else last.step
    return True


def _with_replacements(clauses: list[Clause]) -> list[Clause]:
    kept = [clause for clause in clauses if clause.connector != "instead of"]
    for index, old in enumerate(clauses):
        if old.connector == "instead of":
            near = [*reversed(clauses[:index]), *clauses[index + 1 :]]
            new = next((c for c in near if c.connector != "instead of" and not c.aside), None)
            figures = {
                "direction",
                "rotary",
                "count",
                "plural",
                "angle",
                "speed",
                "rate",
                "height",
                "seconds",
            }
            if not new or old.wishes or old.flags or old.action.options.keys() - figures:
                raise Refusal(f'The built-in author cannot tell what takes the place of "{old.words}".')
            new.flags.add("instead")
            new.replaces = old.action
    return kept


def _prefer_the_exact(clauses: list[Clause]) -> None:
    """In "too fast, go slower, about 1 m/s" all three say one thing, and the figure says it best."""
    for clause in clauses:
        verb = clause.action.verb
        peers = [c for c in clauses if c.step == clause.step and (not verb or c.action.verb in ("", verb))]
        for wish in list(clause.wishes):
            same = [w for c in peers for w in c.wishes if w.axis == wish.axis and w is not wish]
            if other := next((w for w in same if w.sign != wish.sign), None):
                raise Refusal(f'"{wish.words}" and "{other.words}" cannot both apply to one action.')
            stated = any(c.action.has(*FIGURES.get(wish.axis, ())) for c in peers)
            if stated or any(w.exact >= wish.exact and w.complaint <= wish.complaint for w in same):
                clause.wishes = [w for w in clause.wishes if w is not wish]
                clause.flags.add("praise")  # what is left of the clause only names its subject
