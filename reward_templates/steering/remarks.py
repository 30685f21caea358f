"""Reads a remark into clauses. Every word is accounted for, or the remark is refused."""

import re
from collections.abc import Iterator
from itertools import accumulate

from p2p.reward_templates.intent import LEXICON, Refusal, compiled, plain, tokens
from p2p.reward_templates.steering.clauses import FIGURES, Clause, Token, check, clause_of
from p2p.reward_templates.steering.phrases import KNOWS, PHRASES, REWORDINGS

MAX_CHARACTERS = 2000
WORDS = compiled(PHRASES) + LEXICON


def read_remark(text: str) -> list[Clause]:
    if len(text) > MAX_CHARACTERS:
        raise Refusal(f"A correction has at most {MAX_CHARACTERS} characters.")
    text = plain(text)
    for pattern, rewording in REWORDINGS.items():
        text = re.sub(pattern, rewording, text)
    clauses: list[Clause] = []
    for connector, phrases in _split(text):
        clause = clause_of(connector, phrases)
        if clauses and clause.nouns and not clause.modifies and not clause.flags:
            clause.flags = clauses[-1].flags & {"drop", "praise"}  # "forget the speed and the height"
        check(clause)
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
    phases = list(accumulate(clause.connector == "then" for clause in clauses))
    for clause, phase in zip(clauses, phases, strict=True):
        action, verb = clause.action, clause.action.verb
        peers = [c for c, own in zip(clauses, phases, strict=True) if (own, c.step) == (phase, clause.step)]
        peers = [c for c in peers if not verb or c.action.verb in ("", verb)]
        if (
            any(w.axis == "height" for w in clause.wishes)
            and action.has("distance")
            and not action.has("direction")
        ):
            action.add({"height": action.take("distance")}, {"height": action.words["distance"]})
        for wish in list(clause.wishes):
            same = [w for c in peers for w in c.wishes if w.axis == wish.axis and w is not wish]
            if other := next((w for w in same if w.sign != wish.sign), None):
                raise Refusal(f'"{wish.words}" and "{other.words}" cannot both apply to one action.')
            figures = ("height",) if wish.axis == "height" else FIGURES.get(wish.axis, ())
            stated = any(c.action.has(*figures) and "drop" not in c.flags for c in peers)
            if stated or any(w.exact >= wish.exact and w.complaint <= wish.complaint for w in same):
                clause.wishes = [w for w in clause.wishes if w is not wish]
                if wish.complaint or not verb:
                    clause.flags.add("praise")  # what is left of the clause only names its subject
