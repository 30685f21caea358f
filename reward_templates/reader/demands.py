"""What a clause asks of one skill, once the words that only restate that skill are set aside."""

import difflib
import re
from dataclasses import dataclass, field

from p2p.reward_templates.goal import Action, Options, Refusal
from p2p.reward_templates.reader import vocabulary
from p2p.reward_templates.reader.clauses import Clause, Phrase
from p2p.reward_templates.reader.degrees import PLAINLY, Wish
from p2p.reward_templates.reader.figures import NUMBER
from p2p.reward_templates.reader.words import BODY_PARTS, Ideas, accounted_for, described, ideas
from p2p.reward_templates.skill import Skill, library

FIGURES = {"speed", "rate", "angle", "height", "distance", "radius", "seconds", "deadline", "count", "to"}
FIGURES |= {"within"}
MARKS = {"skill", "word", "implies", "flag", "wish", "factor", "step", "drop", "bound"}
"""The parts of a phrase's meaning that are not options."""
MANNERS = {"softly", "smoothly", "upright", "no_falls", "in_place", "still", "pace", "straight"}
MANNERS |= {"no_turning", "steadily", "endless", "thrifty"}
"""Options that are asked for when they stand alone, even if a description has their words."""
PLACES = {"grounded", "up", "aloft", "high", "straight", "direction", "lateral", "still", "in_place"}
LIMBS = ideas("leg arm left right")
SOME_LIMBS = re.compile(r"\b(?:one|single|two|three|\d|left|right|front|back|rear|hind)\b(?<!other two)")


@dataclass
class Asked:
    options: Options = field(default_factory=dict)
    words: dict[str, str] = field(default_factory=dict)
    wishes: dict[Wish, str] = field(default_factory=dict)
    flags: set[str] = field(default_factory=set)
    drops: list[str] = field(default_factory=list)
    """Axes."""
    factor: float = PLAINLY
    step: int | None = None
    line: int | None = None
    """Of the skill's descriptions: the one that it restates."""

    def __bool__(self) -> bool:
        return bool(self.options or self.wishes or self.drops or self.flags & {"reverse", "one more"})


def add_option(holder: Action | Asked, name: str, value: object, said: str) -> None:
    options = holder.options
    if name == "off_floor":
        value = tuple(dict.fromkeys(options.pop(name, ()) + value))
    if name == "pace" and {value, options.get(name)} == {"fast", "flat out"}:
        value = options[name] = "flat out"
    if options.get(name, value) != value:
        raise Refusal(f'"{holder.words[name]}" and "{said}" cannot both apply to one action.')
    options[name], holder.words[name] = value, said


def asked_of(skill: Skill | None, clause: Clause, as_name: bool = False, earliest: int = 0) -> Asked | None:
    """None if the clause has words that are neither read exactly nor in one of the skill's descriptions.

    Args:
        as_name: The name in the clause is this skill's. Otherwise it too must be in a description.
        earliest: The first of the descriptions that may be the one.
    """
    if clause.negated:
        return _forbidden(skill, clause)
    loose = [p for p in clause.phrases if "word" in p.meaning or ("skill" in p.meaning and not as_name)]
    needed = frozenset().union(*(ideas(phrase.words) for phrase in loose))
    if (
        clause.name
        and not as_name
        and not ideas(clause.name) <= frozenset().union(*described(skill)[earliest:])
    ):
        return None
    if as_name and re.search(
        rf"\b(?:side|front|knee|elbow|forearm)[ -]+{re.escape(clause.name)}", clause.words
    ):
        return None  # a "side plank" is another move
    parameters = {*skill.parameters} if skill else set()
    if "side" in parameters and "side" in clause.meaning:
        needed -= LIMBS

    def explained(phrase: Phrase, line: Ideas) -> bool:
        options = phrase.meaning.keys() - MARKS
        if "skill" in phrase.meaning and not as_name:
            return not options & FIGURES and ("direction" not in options or "direction" not in parameters)
        if options & {*parameters, *FIGURES, "unsupported"} or phrase.meaning.keys() & {
            "flag",
            "factor",
            "step",
            "drop",
            "skill" if as_name else "",
        }:
            return False
        if "straight" in options and skill and skill.group == "travel":
            return False  # it is judged more strictly when asked for
        if options & {"limbs", "off_floor"}:
            return _says_of_parts_what_it_does(skill, phrase, bool(needed))
        if needed:
            alone = as_name and options & MANNERS and "word" not in clause.meaning
        elif as_name:  # "kick back" and "punch up" are other moves
            alone = not (options <= {"lying_on", "grounded"} or phrase.words == "forward")
        else:
            alone = (
                options & MANNERS
                or "stay" in phrase.words
                or ("wish" in phrase.meaning and clause.words == phrase.words)
            )
        return not alone and ideas(phrase.words) <= line

    if not (found := accounted_for(needed, skill, earliest)):
        return None
    index, line = found
    kept = [phrase for phrase in clause.phrases if not explained(phrase, line)]
    # Beside a part of the body, a word such as "up" says where that part goes.
    parts = needed & ideas(BODY_PARTS)
    lasting = clause.meaning.get("flag") == "throughout" or needed & ideas("always throughout")
    if parts and lasting and skill and (skill.group or "count" in parameters):
        return None  # a part that is held so throughout a movement
    if needed & ideas("touch") and not parts and skill and skill.group:
        return None  # "walk and touch the floor"
    places = (
        PLACES - {"direction", "up", "aloft", "lateral"}
        if parts <= LIMBS - ideas("arm") or as_name
        else PLACES
    )
    if parts and any(phrase.meaning.keys() & places and "skill" not in phrase.meaning for phrase in kept):
        return None
    asked = _collect(kept, clause, as_name)
    asked.line = index if needed or len(kept) < len(clause.phrases) else None
    # Only the first description is of the limb that acts, so with any other it may be the other limb.
    return (
        None
        if "side" in asked.options and asked.line and needed - ideas(skill.name if skill else "")
        else asked
    )


def _says_of_parts_what_it_does(skill: Skill | None, phrase: Phrase, restating: bool) -> bool:
    """Of a phrase such as "on its feet" or "knees off the floor"."""
    said = ideas(phrase.words)
    parts = said & ideas(BODY_PARTS)
    if SOME_LIMBS.search(phrase.words):
        return False
    if not parts:  # the torso
        return (
            restating
            and "off_floor" in phrase.meaning
            and any(ideas("lift floor") <= line for line in described(skill))
        )
    if (
        parts <= LIMBS - ideas("arm") and not restating
    ):  # which can be judged, unless they all leave the floor
        return "off_floor" in phrase.meaning and any(ideas("leg air") <= line for line in described(skill))
    return accounted_for(said, skill) is not None


def _collect(phrases: list[Phrase], clause: Clause, as_name: bool) -> Asked:
    asked = Asked()
    for meaning, words in phrases:
        for name in (name for name in meaning if name not in MARKS):
            if name == "count" and name in asked.options:  # "two double flips" are four
                raise Refusal(f'"{asked.words[name]}" and "{words}" cannot both apply to one action.')
            add_option(asked, name, meaning[name], words)
        asked.flags |= {meaning["flag"]} if "flag" in meaning else set()
        asked.wishes |= {meaning["wish"]: words} if "wish" in meaning else {}
        asked.drops += [meaning["drop"]] if "drop" in meaning else []
        asked.factor, asked.step = meaning.get("factor", asked.factor), meaning.get("step", asked.step)
    if re.search(rf"\bat {NUMBER}$", clause.words):
        raise Refusal(f'"{clause.words}" needs a unit, such as "m/s" or "rad/s".')
    if as_name and asked.flags & {"keep", "throughout"}:
        add_option(asked, "endless", True, "without stopping")
    if clause.join == "until" and "speed" in asked.options:
        add_option(asked, "until_speed", asked.options.pop("speed"), f"until {asked.words['speed']}")
    elif bound := next((phrase for phrase in phrases if "bound" in phrase.meaning), None):
        _bound(asked, bound)
    return asked


def _bound(asked: Asked, bound: Phrase) -> None:
    """A height, a time and a count are least values anyway."""
    options, least = asked.options, bound.meaning["bound"] == "least"
    if "speed" in options or (least and "distance" in options):
        name, figure = ("speed_bound", "speed") if "speed" in options else ("least_distance", "distance")
        add_option(asked, name, bound.meaning["bound"], "")
        asked.words[figure] = f"at {bound.meaning['bound']} {asked.words[figure]}"
    elif not (least and options.keys() & {"height", "seconds", "count"}):
        raise Refusal(
            f'"{bound.words}" can bound a speed, and "at least" a height, a distance, a time or a count.'
        )


def _forbidden(skill: Skill | None, clause: Clause) -> Asked | None:
    rest = re.sub(rf"\b(?:{vocabulary.NOT})\b ?", "", clause.words, count=1)
    rest = re.sub(
        r" ?\b(?:at any (?:point|time)|at all|ever|either|excessive\w*|too much|unnecessar\w+|any|extra"
        r"|to one side)\b",
        "",
        rest,
    ).strip()
    if not (needed := ideas(rest)) or clause.meaning.keys() & (FIGURES - {"count"}):
        return None
    plain = needed - ideas("around away off out back down over onto side up") or needed
    if not needed - ideas(f"forward backward left right side land target floor {BODY_PARTS}"):
        return None  # "not forward" does not say where instead
    anyway = any(plain <= line for line in described(skill, forbidden=True))
    for words, options in vocabulary.FORBIDDEN.items():
        if (needed <= ideas(words) or plain <= ideas(words)) and (not anyway or "no_falls" in options):
            return Asked(dict(options), dict.fromkeys(options, clause.words))
    if anyway:
        return Asked(line=0)
    if touching := re.fullmatch(vocabulary.TOUCHING, rest):
        return Asked(vocabulary.lifted(touching), {"off_floor": clause.words})
    return None


def not_understood(skill: Skill | None, clause: Clause) -> Refusal:
    """Names the words of the clause that nothing accounts for."""
    if clause.negated:
        return Refusal(
            f'The negation "{clause.words}" is not one that the built-in author can check. '
            "Say what to do instead."
        )
    known = frozenset().union(*described(skill))
    unknown = [p.words for p in clause.phrases if "word" in p.meaning and not ideas(p.words) <= known]
    if not unknown:
        return Refusal(f'The built-in author cannot express "{clause.words[:100]}" as a part of that skill.')
    names = re.findall(
        r"[a-z]{4,}", " ".join(text for each in library().values() for text in (*each.names, *each.examples))
    )
    close = [
        word for word in difflib.get_close_matches(unknown[0], names, n=1, cutoff=0.82) if word != unknown[0]
    ]
    guess = f'Did you mean "{close[0]}"?' if close else ""
    cause = next(
        (cause for pattern, cause in vocabulary.CAUSES.items() if re.match(pattern, unknown[0])), guess
    )
    listed = ", ".join(f'"{words[:40]}"' for words in unknown[:3])
    place = f' in "{clause.words[:100]}"' * (clause.words != unknown[0])
    return Refusal(f"The built-in author cannot express {listed}{place}. {cause}".strip())
