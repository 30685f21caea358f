"""Numbers with their units, as patterns over lower-case text.

Options hold them in metres, seconds and radians.
"""

import math
import re
from collections.abc import Callable

from p2p.reward_templates.goal import Options

Meaning = Options | Callable[[re.Match[str]], Options]

DIGITS = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
COUNTS = {word: index + 1.0 for index, word in enumerate(DIGITS.split())}
COUNTS |= {"twenty": 20, "thirty": 30, "forty": 40, "forty-five": 45, "fifty": 50, "sixty": 60, "ninety": 90}
COUNTS |= {"half a": 0.5, "one and a half": 1.5, "a couple of": 2, "a couple": 2, "a few": 3, "several": 3}
COUNTS |= {
    "sixteen": 16,
    "eighteen": 18,
    "twenty-five": 25,
    "a dozen": 12,
    "half a dozen": 6,
    "a quarter of a": 0.25,
}
# A comma before three digits could be a decimal or a thousands mark, so it is not read.
NUMBER = rf"(\d+(?:\.\d+|,\d\d?(?!\d))?|\.\d+|{'|'.join(sorted(COUNTS, key=len, reverse=True))})"
AMOUNT = rf"(?:{NUMBER}[ -]?|an? )"
SIGNED = r"(-?\d+(?:\.\d+)?)(?: ?m\b)?"
OWN = r"(?:(?:the|its|your|an?|his|her|their) )?"
METRES = {r"m|meters?|metres?": 1.0, r"cm|centimet(?:er|re)s?": 0.01}
METRES |= {r"mm|millimet(?:er|re)s?": 0.001, r"inch(?:es)?": 0.0254}
PER_SECOND = r"(?: ?/ ?| per | a | each | every )s(?:ec(?:ond)?)?"
DEGREES = r"(?:°|deg(?:rees?)?)"
TURN = r"(?:turn|rotation|revolution|spin)s?"
FLOOR = r"(?:the )?(?:ground|floor)"
START = (
    rf"(?:{OWN}(?:start(?:ing)?|original|initial)(?: (?:point|position|place|spot|line|location))?"
    r"|the origin|(?:where|the (?:spot|point|place)) \w+ (?:started|began|took off|spawned|set o(?:ff|ut))"
    r"(?: from)?)"
)
ABOUT = r"(?: of| is|:| ?=)?(?: about| roughly| around| approximately)?"


def number(match: re.Match[str]) -> float:
    return 1.0 if not match[1] else COUNTS.get(match[1]) or float(match[1].replace(",", "."))


def scaled(option: str, factor: float = 1.0, **more: object) -> Meaning:
    return lambda match: {option: number(match) * factor, **more}


def ing(*stems: str) -> str:
    """Any of these words, plain or with -s or -ing."""
    forms = (f"{stem.removesuffix('e')}{stem[-1]}?ing|{stem}(?:e?s)?" for stem in stems)
    return f"(?:{'|'.join(forms)})"


def _lengths(unit: str, size: float) -> dict[str, Meaning]:
    length = rf"{AMOUNT}(?:{unit})"
    covered = rf"{ing('cover', 'pass', 'reach')}|covered|gone|travell?ed|moved|passed|reached|distance"
    above = rf"high|up|in height|in(?:to)? the air|(?:high |clear )?(?:off|above|of) {FLOOR}"
    return {
        rf"{length}{PER_SECOND}": scaled("speed", size),
        rf"{length} (?:{above})": scaled("height", size),
        rf"(?:height|{ing('clear')}(?: {FLOOR} by)?){ABOUT}(?: at least)? {length}": scaled("height", size),
        rf"(?:(?:to )?within|(?:an? )?tolerance{ABOUT}) {length}": scaled("within", size),
        rf"radius{ABOUT} {length}": scaled("radius", size),
        rf"{length}(?: in)? radius": scaled("radius", size),
        rf"diameter{ABOUT} {length}": scaled("radius", size / 2),
        rf"{length} (?:across|wide|(?:in )?diameter)": scaled("radius", size / 2),
        rf"(?:(?:{covered}){ABOUT}(?: the)? )?{length}(?: mark| away| long)?(?: from {START})?": scaled(
            "distance", size
        ),
    }


def _place(match: re.Match[str]) -> Options:
    return {"to": (float(match[1] or match[3]), float(match[2] or match[4] or 0))}


FIGURES: dict[str, Meaning] = {
    **{
        pattern: meaning for unit, size in METRES.items() for pattern, meaning in _lengths(unit, size).items()
    },
    rf"{NUMBER} ?mps": scaled("speed"),
    rf"{NUMBER} ?(?:km ?/? ?hr?|kph|(?:km|kilomet(?:er|re)s?) (?:per|an) hour)": scaled("speed", 1 / 3.6),
    rf"{NUMBER} ?(?:mph|miles? (?:per|an) hour)": scaled("speed", 0.44704),
    rf"{NUMBER} ?(?:ft|feet){PER_SECOND}": scaled("speed", 0.3048),
    rf"{AMOUNT}rad(?:ians?)?{PER_SECOND}": scaled("rate"),
    rf"{NUMBER} ?{DEGREES}{PER_SECOND}": scaled("rate", math.pi / 180),
    rf"{AMOUNT}(?:full )?{TURN}{PER_SECOND}": scaled("rate", math.tau),
    rf"{NUMBER} ?rpm": scaled("rate", math.pi / 30),
    rf"{NUMBER}[ -]?{DEGREES}": scaled("angle", math.pi / 180),
    r"(45|90|180|270|360|720)": scaled("angle", math.pi / 180, implies="turn"),
    rf"{AMOUNT}?(?:single )?(?:(?:full|complete|whole) (?:360[ -]?{DEGREES}? )?{TURN}|revolutions?)": scaled(
        "angle", math.tau, implies="turn"
    ),
    r"all the way a?round|once a?round|(?:full|complete) circle(?= in (?:place|the air))": {
        "angle": math.tau
    },
    "(?:full|complete) twist": {"angle": math.tau, "around": True},
    "half[ -]twist": {"angle": math.pi, "around": True},
    rf"half(?: an?)?[ -]{TURN}": {"angle": math.pi, "implies": "turn"},
    rf"(?:a )?quarter(?: of an?)?[ -]{TURN}": {"angle": math.pi / 2, "implies": "turn"},
    rf"{NUMBER}(?:[ -]|(?<=\d))(?:s|secs?|seconds?)(?: (?:have|has) (?:passed|elapsed)| long)?": scaled(
        "seconds"
    ),
    rf"(?:within|in under|allow it|has|have) {NUMBER} ?(?:s|secs?|seconds?)"
    r"(?: to (?:get there|do so))?": scaled("deadline"),
    rf"{AMOUNT}min(?:ute)?s?": scaled("seconds", 60),
    "for a (?:full )?second": {"seconds": 1.0},
    rf"x?{NUMBER}(?!(?:[,./\u2044-]| to )\d)(?: ?x| times?(?: over)?| rep(?:etition)?s?| rounds?)?": scaled(
        "count"
    ),
    "once|single": {"count": 1},
    "twice(?: over)?": {"count": 2},
    "thrice": {"count": 3},
    "double": {"count": 2, "one_flight": True},
    "triple": {"count": 3, "one_flight": True},
    rf"(?:{OWN}(?:point|goal|target|waypoint|location|coordinates?) (?:at |is at )?)?"
    rf"(?:\({SIGNED}, ?{SIGNED}\)|x ?= ?{SIGNED}(?:(?:,| and)? y ?= ?{SIGNED})?)": _place,
    rf"(?:back )?to(?:wards?)? {START}|back the (?:same )?way \w+ came"
    rf"|(?<=until )(?:you|it)(?:'re|'s| is| are| reach\w*| gets? to) (?:back )?(?:at )?{START}": {
        "to": (0.0, 0.0)
    },
    rf"(?:{ing('return')}|{ing('come', 'head')} (?:back|home))"
    rf"(?: (?:back |home )?to {START}| home|(?= *(?:[,.;!]|$|and |then )))": {
        "skill": "move",
        "to": (0.0, 0.0),
    },
    rf"{ing('return')} to (?:a )?(?:standing|stand|upright|(?:your|its) feet)": {"skill": "get_up"},
    r"at least|no less than|(?:more|faster|higher) than|a minimum of|or more|or faster|above(?= \d)": {
        "bound": "least"
    },
    r"at most|no (?:more|faster) than|(?:less|slower) than|(?:under|below|up to)(?= \d)|or less": {
        "bound": "most"
    },
}
