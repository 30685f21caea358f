"""The words for more and less, and those that only make sense of a goal that exists."""

import math
import re
from dataclasses import dataclass

from p2p.reward_templates.goal import Options
from p2p.reward_templates.reader.figures import FLOOR, METRES, NUMBER, OWN, PER_SECOND, Meaning, ing, number
from p2p.reward_templates.reader.vocabulary import NOT, lifted

A_BIT, PLAINLY, MUCH = 1.1, 1.25, 1.6


@dataclass(frozen=True)
class Wish:
    """A comparative: more (1) or less (-1) along an axis."""

    axis: str
    sign: int
    factor: float | None = None
    """If the person gave one: "twice as fast"."""
    by: float | None = None
    """A stated difference: "10 cm higher"."""


# For each axis and sign: the adjectives, and the ways of asking for more of them.
SCALES = {
    ("speed", 1): ("fast|quick(?:ly)?", rf"faster|quicker|{ing('speed')} (?:it )?up|hurry(?: up)?"),
    ("speed", -1): ("slow(?:ly)?", rf"slower|{ing('slow')} (?:it )?down"),
    ("height", 1): ("high|tall", rf"(?:higher|taller)(?: up| off {FLOOR})?"),
    ("height", -1): ("low|deep", rf"(?:lower|deeper)(?: down| to {FLOOR})?|closer to {FLOOR}"),
    ("length", 1): ("far", "f[au]rther"),
    ("time", 1): ("long", "(?:for )?longer"),
    ("time", -1): ("short|brief(?:ly)?", "shorter"),
    ("impact", 1): ("hard|heav(?:y|ily)|rough(?:ly)?", "harder|heavier"),
    ("impact", -1): ("soft(?:ly)?|gentl[ey]|light(?:ly)?", "softer|gentler|lighter"),
    ("jerk", 1): ("jerky|jittery|twitchy|shaky", "jerkier"),
    ("jerk", -1): ("smooth(?:ly)?", "smoother"),
    ("wobble", 1): ("wobbly|unsteady|unstable", "wobblier"),
    ("wobble", -1): ("stead(?:y|ily)|stabl[ey]", "steadier"),
    ("lean", -1): ("upright|level", "leveller"),
    ("veer", -1): ("straight", "straighter"),
    ("motion", -1): ("still", "stiller|calmer"),
    ("gap", -1): ("close|accurate(?:ly)?|precise(?:ly)?", rf"closer(?: to {OWN}(?:target|goal))?"),
}
# What there can be too much of. Each is a noun and a verb.
FAULTS = {
    "jerk": ing("jerk", "jitter", "twitch", "shake"),
    "wobble": ing("wobble", "sway", "rock"),
    "drift": ing("drift", "wander") + "(?: away| off| a?round| sideways)?",
    "lean": ing("lean", "tilt"),
    "veer": ing("veer"),
}
NOUNS = FAULTS | {
    "speed": "speed|pace",
    "height": "height",
    "length": "distance|length",
    "time": "time|duration",
    "impact": "impact|force|softness|land(?:ing)? (?:softly|gently)|soft landing",
    "jerk": FAULTS["jerk"] + "|smoothness|(?:be )?smooth",
    "veer": FAULTS["veer"] + "|heading|(?:go )?straight",
    "motion": "motion|movement|stillness|(?:be |hold |stay )?still",
    "effort": "effort|energy|torque|power",
}
DIFFERENCES = {
    "speed": {rf"(?:{unit}){PER_SECOND}": size for unit, size in METRES.items()} | {rf"rad{PER_SECOND}": 1.0},
    "height": METRES,
    "length": METRES,
    "time": {"s|secs?|seconds?": 1.0},
}
SUBJECT = r"(?:it|he|she|this|that|you|the (?:robot|agent|cheetah|ant|hopper|humanoid|walker|swimmer))"
DROP = (
    r"(?:no need (?:to|for)|(?:(?:do|does)n'?t|do not|does not) (?:need|have) to|need ?n[o']t"
    r"|forget(?: about)?|"
    r"never ?mind|ignore|skip|drop(?= the)|(?:i )?(?:don'?t|do not) (?:worry|care) about"
    r"|any(?= speed| pace| height))"
)
ORDINALS = {"first": 0, "second": 1, "third": 2, "fourth": 3, "fifth": 4, "last": -1, "final": -1}
STEP = "(?:step|stage|part|phase)"


def _wish(axis: str, sign: int) -> Options:
    return {"wish": Wish(axis, sign)}


def _ratio(axis: str, sign: int) -> Meaning:
    def meaning(match: re.Match[str]) -> Options:
        ratio = (number(match) if match[1] else 0.5 if "hal" in match[0] else 2.0) or math.inf
        return {"wish": Wish(axis, sign if ratio > 1 else -sign, ratio**sign)}

    return meaning


def _percent(axis: str, sign: int) -> Meaning:
    return lambda match: {"wish": Wish(axis, sign, 1 + sign * number(match) / 100)}


def _difference(axis: str, sign: int, size: float) -> Meaning:
    return lambda match: {"wish": Wish(axis, sign, by=size * number(match))}


def _comparatives() -> dict[str, Meaning]:
    table: dict[str, Meaning] = {}
    times = rf"(?:{NUMBER}(?: ?x| times)|twice|half|halve|double)"
    for (axis, sign), (adjectives, comparative) in SCALES.items():
        plain, more = f"(?:{adjectives})", f"(?:{comparative}|more (?:{adjectives}))"
        table[f"{more}|insufficiently {plain}"] = _wish(axis, sign)
        table[f"less {plain}|too {plain}"] = _wish(axis, -sign)
        table[f"{times} as {plain}"] = _ratio(axis, sign)
        sizes = {unit: _difference(axis, sign, size) for unit, size in DIFFERENCES.get(axis, {}).items()}
        for unit, meaning in (sizes | {"%|per ?cent": _percent(axis, sign)}).items():
            table[f"{NUMBER} ?(?:{unit}) {more}"] = table[f"{more},? by (?:about )?{NUMBER} ?(?:{unit})"] = (
                meaning
            )
    for axis, nouns in NOUNS.items():
        noun = f"{OWN}(?:{nouns})"
        table[f"(?:(?:use )?less|reduce|decrease|lower|(?:uses )?too much) {noun}"] = _wish(axis, -1)
        table[f"(?:more|increase|raise) {noun}"] = _wish(axis, 1)
        table[f"{times} {noun}"] = _ratio(axis, 1)
        table[f"{DROP} {noun}|{noun} (?:doesn'?t|does not) matter"] = {"drop": axis}
    for axis, fault in FAULTS.items():
        complaint = f"{SUBJECT}(?: still)?(?:'s| is| keeps)? {fault}(?: too much| a lot)?"
        less = f"{fault} (?:less|too much)|(?:{NOT}) {fault} (?:so|as|too) much|stop {fault}"
        table[f"{less}|{complaint}"] = _wish(axis, -1)
    return table


COMPARATIVES = _comparatives()
BETWEEN_STEPS = {
    words: meaning
    for words, meaning in COMPARATIVES.items()
    if re.search("faster|slower|higher|twice.*(?:fast|slow|speed)", words)
}
"""Those of an intent: "walk, then faster". There, "lower" and "it rocks" describe the motion."""
CORRECTIONS: dict[str, Meaning] = {
    r"(?:just )?(?:a (?:little |tiny )?bit|a little|a (?:touch|tad)|slightly|somewhat)": {"factor": A_BIT},
    r"much|a lot|(?:way|far)(?= too| more| less| \w+er\b)|considerably": {"factor": MUCH},
    r"even|again|(?<=er )still": {"flag": "again"},
    r"(?:in )?(?:the )?(?:other|opposite|wrong) (?:way(?: a?round)?|direction)"
    rf"|(?:reverse|switch|change) {OWN}direction|reverse it": {"flag": "reverse"},
    r"instead(?: of \w+(?: forwards?| backwards?)?)?|rather than \w+ing|(?:is|would be) better": {
        "flag": "instead"
    },
    r"one more(?: time)?|once more|another|an extra": {"flag": "one more"},
    DROP: {"flag": "drop"},
    rf"(?:(?:in|on|for) )?(?:the )?({'|'.join(ORDINALS)}) {STEP}": lambda match: {"step": ORDINALS[match[1]]},
    rf"(?:(?:in|on|for) )?{STEP} ([1-9])": lambda match: {"step": int(match[1]) - 1},
    r"(?:at|in) the end": {"step": -1},
    r"at the (?:start|beginning)|first": {"flag": "first"},
    rf"(?:(?:{SUBJECT})?(?:'s| ?is| ?was| ?looks?) )?(?:(?:very|much|really|pretty) )?"
    r"(?:good|nice|great|fine|perfect|excellent|lovely|cool|better|ok(?:ay)?)(?: job| work| try| one)?|"
    r"well done|almost(?: there)?|thanks|thank you|yes|i (?:like|love)|(?:keep )?(?:the )?same": {
        "flag": "praise"
    },
    rf"{SUBJECT}(?:'s|'re| is| are| was| looks| seems| keeps)|{SUBJECT}(?= \w+[^s\W]s\b)": {
        "flag": "describes"
    },
    rf"(?:stop|{SUBJECT}(?: still)?(?:'s| is| keeps)?) {ing('fall')}(?: over| down)?": {"no_falls": True},
    rf"{OWN}(head|torso|body|belly)(?: still)? (?:keeps |is )?{ing('touch', 'hit')} {FLOOR}": lifted,
    r"stop (?:jumping|hopping|bouncing)": {"grounded": True},
    r"this time|than (?:that|this|before|now)|any ?more|no(?=,)": {},
}

ADJECTIVE = "(?:" + "|".join(adjectives for adjectives, _ in SCALES.values()) + ")"
ISNT = rf"\b(?:{NOT}|(?:is|was|are)n'?t) ((?:\w+ )??)"
OF_CORRECTIONS = {
    rf"{ISNT}({ADJECTIVE}) enough\b": r"\1insufficiently \2",
    rf"{ISNT}(?:quite )?(?:so|too|as|that) ({ADJECTIVE})\b": r"\1too \2",
}
# Before anything has been seen, neither too fast nor too slow is the middle.
OF_INTENTS = {
    r"\b(?:(?:don'?t|do not) go|not|neither|nor|or|never) (?:too|so|overly) (?:fast|quick|slow)"
    r"(?:ly)?\b": "moderately",
    rf"\b(?:{DROP})(?<!skip)(?<!drop)(?<!any)(?<!ignore) [^.;,\d]*": "",
}
