"""The words of corrections, which come on top of those of intents."""

import re
from dataclasses import dataclass

from p2p.reward_templates.vocabulary import (
    FLIP,
    FLOOR,
    NOT,
    NUMBER,
    OWN,
    Meaning,
    Options,
    ing,
    number,
    off_floor,
)

A_BIT, PLAINLY, MUCH = 1.1, 1.25, 1.6


@dataclass(frozen=True)
class Wish:
    """A comparative: more (1) or less (-1) along an axis."""

    axis: str
    sign: int
    words: str = ""
    factor: float = PLAINLY
    exact: bool = False
    """The person gave the factor: "twice as fast"."""
    by: tuple[str, float] | None = None
    """The option and size of a stated difference: "10 cm higher"."""
    complaint: bool = False
    """Said as what is wrong: "too fast"."""


# For each axis and sign: the adjectives, and the ways of asking for more of them.
SCALES = {
    ("speed", 1): ("fast|quick(?:ly)?", rf"faster|quicker|{ing('speed')} (?:it )?up|hurry(?: up)?"),
    ("speed", -1): ("slow(?:ly)?", rf"slower|{ing('slow')} (?:it )?down"),
    ("height", 1): ("high|tall", rf"(?:higher|taller)(?: up| off {FLOOR})?"),
    ("height", -1): ("low|deep", rf"(?:lower|deeper)(?: down| to {FLOOR})?|closer to {FLOOR}"),
    ("length", 1): ("far", "f[au]rther"),
    ("length", -1): ("", ""),
    ("time", 1): ("long", "(?:for )?longer"),
    ("time", -1): ("short|brief(?:ly)?", "shorter"),
    ("impact", 1): ("hard|heav(?:y|ily)|rough(?:ly)?", "harder|heavier"),
    ("impact", -1): ("soft(?:ly)?|gentl[ey]|light(?:ly)?", "softer|gentler|lighter"),
    ("jerk", 1): ("jerky|jittery|twitchy|shaky", ""),
    ("jerk", -1): ("smooth(?:ly)?", "smoother"),
    ("wobble", 1): ("wobbly|unsteady|unstable", ""),
    ("wobble", -1): ("stead(?:y|ily)|stabl[ey]", "steadier"),
    ("lean", -1): ("upright|level", ""),
    ("veer", -1): ("straight", "straighter"),
    ("motion", -1): ("still", "stiller|calmer"),
    ("gap", -1): ("close|accurate(?:ly)?|precise(?:ly)?", rf"closer(?: to {OWN}(?:target|goal))?"),
    ("effort", -1): ("efficient(?:ly)?", ""),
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
    "impact": "impact|force|softness",
    "jerk": FAULTS["jerk"] + "|smoothness",
    "veer": FAULTS["veer"] + "|heading",
    "motion": "motion|movement|stillness",
    "effort": "effort|energy|torque|power",
}
ADJECTIVE = "(?:" + "|".join(adjectives for adjectives, _ in SCALES.values() if adjectives) + ")"
SUBJECT = r"(?:it|he|she|this|that|you|the (?:robot|agent|cheetah|ant|hopper|humanoid|walker|swimmer))"
ISNT = rf"(?:{NOT}|(?:is|was|are)n'?t |(?:do|does) not )"
ORDINALS = {"first": 0, "second": 1, "third": 2, "fourth": 3, "fifth": 4, "last": -1, "final": -1}
NAMED = ing("run", "walk", "jump", "turn", "spin", "land") + f"|(?:back ?|front ?)?{FLIP}"
PART = "(?:step|stage|part|phase)"

# These negations straddle the verb, so they are reworded before the phrases are read.
REWORDINGS = {
    rf"\b{ISNT}(?!need|have)((?:\w+ )??)(?:quite )?(?:so|too|as|that) ({ADJECTIVE})\b": r"\1too \2",
    rf"\b{ISNT}((?:\w+ )??)({ADJECTIVE}) enough\b": r"\1insufficiently \2",
}


def _wish(axis: str, sign: int, complaint: bool = False) -> Options:
    return {"wish": Wish(axis, sign, complaint=complaint)}


def _ratio(axis: str, sign: int) -> Meaning:
    def meaning(match: re.Match[str]) -> Options:
        ratio = number(match) if match[1] else 2.0 if "double" in match[0] else 0.5
        factor = max(ratio, 1 / ratio) if ratio else 0.0
        return {"wish": Wish(axis, sign if ratio > 1 else -sign, factor=factor, exact=True)}

    return meaning


def _comparatives() -> dict[str, Meaning]:
    table: dict[str, Meaning] = {}
    for (axis, sign), (adjectives, comparative) in SCALES.items():
        if adjectives:
            table["|".join(filter(None, [comparative, f"more (?:{adjectives})"]))] = _wish(axis, sign)
            table[f"less (?:{adjectives})"] = _wish(axis, -sign)
            table[f"too (?:{adjectives})"] = _wish(axis, -sign, complaint=True)
            table[f"insufficiently (?:{adjectives})"] = _wish(axis, sign, complaint=True)
            table[rf"(?:{NUMBER}(?: ?x| times)?|half) as (?:{adjectives})"] = _ratio(axis, sign)
    for axis, nouns in NOUNS.items():
        noun = f"{OWN}(?:{nouns})"
        table[f"(?:(?:use |with )?less|reduce|decrease|lower) {noun}"] = _wish(axis, -1)
        table[f"(?:more|increase|raise) {noun}"] = _wish(axis, 1)
        table[f"(?:uses )?too much {noun}"] = _wish(axis, -1, complaint=True)
        table[rf"(?:{NUMBER}(?: ?x| times)?|half|halve|double) {noun}"] = _ratio(axis, 1)
        table[noun] = {"noun": axis}
    for axis, fault in FAULTS.items():
        table[f"{fault} less|{NOT}{fault} (?:so|as|too) much"] = _wish(axis, -1)
        table[f"{fault} too much|{SUBJECT}(?: still)?(?:'s| is| keeps)? {fault}(?: too much| a lot)?"] = (
            _wish(axis, -1, complaint=True)
        )
    return table


PHRASES: dict[str, Meaning] = {
    rf"(?:{NOT}|stop ){FAULTS['drift']}": {"no_drift": True},
    rf"(?:{NOT}|stop ){FAULTS['wobble']}": _wish("wobble", -1),
    rf"(?:{NOT}|stop ){FAULTS['lean']}": {"upright": True},
    rf"stop {FAULTS['jerk']}": {"smoothly": True},
    rf"(?:stop|{SUBJECT}(?: still)?(?:'s| is| keeps)?) {ing('fall')}(?: over| down)?": {"no_falls": True},
    rf"{OWN}(head|torso|body|belly)(?: still)? (?:keeps |is )?{ing('touch', 'hit')} {FLOOR}": off_floor,
    r"stop (?:jumping|hopping|bouncing)": {"grounded": True},
    **_comparatives(),
    r"(?:just )?(?:a (?:little |tiny )?bit|a little|a (?:touch|tad)|slightly|somewhat)": {"factor": A_BIT},
    r"much|a lot|(?:way|far)(?= too| more| less| \w+er\b)|considerably": {"factor": MUCH},
    rf"{NUMBER} ?(?:%|per ?cent)": lambda match: {"percent": number(match)},
    rf"by(?= (?:about )?{NUMBER})": {"flag": "by"},
    r"even|again|(?<=er )still": {"flag": "again"},
    r"(?:in )?the (?:other|opposite|wrong) (?:way(?: a?round)?|direction)|(?:other|opposite|wrong) "
    rf"(?:way|direction)|(?:reverse|switch|change) {OWN}direction|reverse it": {"flag": "reverse"},
    r"instead": {"flag": "instead"},
    r"instead of|rather than": {"connector": "instead of"},
    rf"when(?: {SUBJECT})?|during": {"connector": "while"},
    r"also|as well": {"flag": "also"},
    r"one more(?: time)?|once more|another|an extra": {"flag": "one more"},
    rf"{ing('hold')}(?: it| that| the (?:pose|position))?(?=(?: \w+){{0,3}} (?:long|for|short))": {
        "flag": "hold"
    },
    r"no need (?:to|for)|(?:(?:do|does)n'?t|do not|does not) (?:need|have) to|need ?n[o']t|forget(?: about)?|"
    r"never ?mind|ignore|skip|drop(?= the)|(?:i )?(?:don'?t|do not) (?:worry|care) about|"
    r"(?:doesn'?t|does not) matter|any(?= speed| pace| height)": {"flag": "drop"},
    rf"(?:(?:in|on|for) )?(?:the )?({'|'.join(ORDINALS)}) {PART}": lambda match: {"step": ORDINALS[match[1]]},
    rf"(?:(?:in|on|for) )?{PART} ([1-9])": lambda match: {"step": int(match[1]) - 1},
    r"(?:at|in) the end": {"step": -1},
    r"at the (?:start|beginning)|first": {"flag": "first"},
    rf"(?:on|in|for) the(?= (?:{NAMED})\b)": {},
    r"rotation": {"verb": "spin"},
    rf"(?:(?:{SUBJECT})?(?:'s| ?is| ?was| ?looks?) )?(?:(?:very|much|really|pretty) )?"
    r"(?:good|nice|great|fine|perfect|excellent|lovely|cool|better|ok(?:ay)?)(?: job| work| try| one)?|"
    r"well done|almost(?: there)?|"
    r"thanks|thank you|yes|i (?:like|love)|(?:keep )?(?:the )?same|keep the(?= speed| pace| height| gait)": {
        "flag": "praise"
    },
    rf"{SUBJECT}(?:'s|'re| is| are| was| looks| seems| keeps)|is|was|{SUBJECT}(?= \w+[^s\W]s\b)": {
        "flag": "describes"
    },
    rf"now|just|actually|this time|than (?:that|this|before|now)|gait|style|thing|{SUBJECT} (?:needs|has) to|"
    rf"(?:needs?|has|have) to|(?:so|that)(?= {ADJECTIVE})|any ?more|no(?=,)|that(?= \w+er\b)": {},
}

KNOWS = """\
  more or less  faster, slower, higher, lower, further, longer, softer, smoother, straighter, closer,
                more upright, less wobble, less drift, less effort; "a bit", "much", "twice as", "too fast"
  figures       "about 1 m/s", "0.5 m high", "10 cm higher", "for 20 seconds", "do two flips"
  changes       "the other way", "backward instead", "walk instead", "then stand still"
  demands       "keep the head off the floor", "don't drift", "don't fall", and the modifiers of intents
  dropping one  "no need to land softly", "forget the speed"
  which step    "run faster", "slower in the second step\""""
