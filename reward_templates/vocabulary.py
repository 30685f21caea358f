"""The words that the built-in author knows, as patterns over lower-case text."""

import math
import re
from collections.abc import Callable
from typing import Any

Options = dict[str, Any]
Meaning = Options | Callable[[re.Match[str]], Options]

COUNTS: dict[str, float] = {
    "one": 1,
    "two": 2,
    "three": 3,
    "four": 4,
    "five": 5,
    "six": 6,
    "seven": 7,
    "eight": 8,
    "nine": 9,
}
COUNTS |= {"ten": 10, "once": 1, "twice": 2, "thrice": 3, "half a": 0.5}
NUMBER = rf"(\d+(?:\.\d+)?|\.\d+|{'|'.join(COUNTS)})"
OWN = r"(?:(?:the|its|your|a|his|her) )?"
METRES = r"(?:m|meters?|metres?)"
PER_SECOND = r"(?: ?/ ?s(?:ec)?| per second| a second)"
FLOOR = r"(?:the )?(?:ground|floor)"
NOT = r"(?:without|with no|no|never|not|don'?t|do not|avoid)(?: ever)? "
SIDES = {"back": "back", "rear": "back", "hind": "back", "front": "front", "fore": "front"}
SIDES |= {"left": "left", "right": "right", "one": "one", "single": "one"}


def number(match: re.Match[str]) -> float:
    return float(COUNTS.get(match[1], match[1]))


def scaled(option: str, factor: float = 1.0) -> Meaning:
    return lambda match: {option: number(match) * factor}


def ing(*stems: str) -> str:
    """Any of these verbs, plain or with -s or -ing."""
    forms = (f"{stem}(?:e?s)?|{stem.removesuffix('e')}{stem[-1]}?ing" for stem in stems)
    return f"(?:{'|'.join(forms)})"


FLIP = ing("flip", "somersault")
POLES = rf"{OWN}(?:both |two |double |inverted )*(?:poles?|pendulums?)"
GOAL = rf"{OWN}(?:red )?(?:target|goal)"

# The longest match wins, so the order here does not matter.
VERBS: dict[str, Meaning] = {
    ing("walk", "step", "stroll"): {"verb": "walk"},
    ing("run", "jog"): {"verb": "run"},
    ing("sprint", "dash"): {"verb": "run", "pace": "fast"},
    ing("move", "go", "travel"): {"verb": "move"},
    ing("swim"): {"verb": "swim"},
    ing("crawl", "creep"): {"verb": "crawl"},
    ing("hop", "bounce") + r"|keep jumping|jump (?:repeatedly|up and down)": {"verb": "hop"},
    ing("turn"): {"verb": "turn"},
    ing("turn") + " (?:a)?round": {"verb": "turn", "angle": math.pi},
    ing("spin", "rotate") + "(?: (?:a)?round)?": {"verb": "spin"},
    ing("jump", "leap"): {"verb": "jump"},
    FLIP: {"verb": "flip"},
    f"back[ -]?{FLIP}": {"verb": "flip", "direction": "backward"},
    f"front[ -]?{FLIP}": {"verb": "flip", "direction": "forward"},
    ing("land") + rf"(?: on {OWN}(?:feet|foot))?|stick the landing|landing": {"verb": "land"},
    ing("crouch", "squat", "duck") + r"(?: down)?(?: low)?|crouched": {"verb": "crouch"},
    rf"{ing('stay', 'keep', 'get')} low(?: to {FLOOR})?": {"verb": "crouch"},
    ing("stand") + "(?: up)?|get up": {"verb": "stand"},
    ing("stop", "halt", "rest", "freeze") + r"(?: moving)?|come to a (?:stop|halt)|do nothing": {
        "verb": "stand",
        "still": True,
    },
    ing("balance") + rf"|keep {OWN}balance|{ing('stay', 'remain')} balanced": {"verb": "balance"},
    ing("rear") + " up": {"verb": "stand", "limbs": "back"},
    "handstand": {"verb": "stand", "limbs": "front"},
    rf"{ing('balance')} {POLES}(?: upright)?": {"verb": "poles"},
    rf"{ing('keep', 'hold')} {POLES} (?:balanced|upright|up|vertical)": {"verb": "poles"},
    rf"{ing('reach', 'touch')}(?: for| to)? {GOAL}|move {OWN}(?:fingertip|tip|arm|hand) to {GOAL}": {
        "verb": "reach"
    },
    rf"{ing('reach', 'touch')}(?: for)? {OWN}(?:object|cylinder|puck)": {"verb": "reach", "thing": "load"},
    rf"{ing('push', 'move')} {OWN}(?:object|cylinder|puck) (?:to|onto|into) {GOAL}": {"verb": "push"},
}

MODIFIERS: dict[str, Meaning] = {
    r"forwards?|ahead|onwards?": {"direction": "forward"},
    r"backwards?|back|in reverse": {"direction": "backward"},
    rf"(?:sideways )?(?:to {OWN})?left(?:wards?)?|(?:counter|anti)[ -]?clockwise": {"direction": "left"},
    rf"(?:sideways )?(?:to {OWN})?right(?:wards?)?|clockwise": {"direction": "right"},
    rf"{NUMBER} ?(?:{METRES}{PER_SECOND}|mps)": scaled("speed"),
    rf"{NUMBER} ?cm{PER_SECOND}": scaled("speed", 0.01),
    rf"{NUMBER} ?(?:km ?/ ?h|kph|kilomet(?:er|re)s? per hour)": scaled("speed", 1 / 3.6),
    rf"{NUMBER} ?(?:mph|miles? per hour)": scaled("speed", 0.44704),
    rf"{NUMBER} ?(?:ft|feet){PER_SECOND}": scaled("speed", 0.3048),
    rf"{NUMBER} ?rad(?:ians?)?{PER_SECOND}": scaled("rate"),
    rf"{NUMBER} ?(?:°|deg(?:rees?)?){PER_SECOND}": scaled("rate", math.pi / 180),
    rf"{NUMBER} ?rpm": scaled("rate", math.pi / 30),
    rf"{NUMBER} ?(?:°|deg(?:rees?)?)": scaled("angle", math.pi / 180),
    rf"{NUMBER} ?{METRES} (?:high|up)": scaled("height"),
    rf"{NUMBER} ?cm (?:high|up)": scaled("height", 0.01),
    rf"(?:for )?{NUMBER} ?(?:s|secs?|seconds?)": scaled("seconds"),
    rf"{NUMBER}(?: times?)?(?: in a row)?": scaled("count"),
    "single": {"count": 1},
    "double": {"count": 2, "one_flight": True},
    "triple": {"count": 3, "one_flight": True},
    r"slow(?:ly)?": {"pace": "slow"},
    r"fast|quick(?:ly)?|rapidly": {"pace": "fast"},
    r"as (?:fast|quickly) as (?:possible|you can|it can)|(?:top|full) speed": {"pace": "flat out"},
    r"high|as high as (?:possible|you can|it can)": {"high": True},
    r"up|in(?:to)? the air": {"up": True},
    r"in place|on the spot|" + NOT + r"(?:drift(?:ing)?|moving away)": {"in_place": True},
    r"still|motionless|" + NOT + r"(?:move|moving)": {"still": True},
    r"soft(?:ly)?|gentl[ey]|lightly": {"softly": True},
    r"smooth(?:ly)?|" + NOT + r"(?:jerk|jitter|shak)(?:e|ing)?": {"smoothly": True},
    rf"upright|tall|{OWN}(?:torso|body|back) (?:upright|level|straight)": {"upright": True},
    NOT + rf"(?:{ing('fall', 'tip', 'topple')}(?: over| down)?)": {"no_falls": True},
    NOT + rf"{ing('flip', 'tumble')}(?: over)?": {"no_falls": True, "no_flips": True},
    r"stead(?:y|ily)|continuously|clean(?:ly)?|" + NOT + r"stop(?:ping)?": {"steadily": True},
    r"straight|in a straight line|" + NOT + ing("turn", "spin", "veer"): {"straight": True},
    NOT + rf"(?:{ing('jump', 'hop', 'bounce')}|{ing('leave')} {FLOOR})": {"grounded": True},
    NOT + rf"{ing('touch', 'hit')} {FLOOR} with {OWN}(\w+)": lambda match: {"off_floor": match[1]},
    NOT + rf"(?:{ing('let')} )?{OWN}(\w+) {ing('touch', 'hit')} {FLOOR}": lambda match: {
        "off_floor": match[1]
    },
    rf"{OWN}(\w+) off {FLOOR}": lambda match: {"off_floor": match[1]},
    rf"on (?:only |just )?{OWN}({'|'.join(SIDES)})[ -]?(?:legs?|foot|feet|limbs?)(?: only)?": lambda match: {
        "limbs": SIDES[match[1]]
    },
}

CONNECTORS = {
    r"(?:[,;.] ?)?(?:and )?(?:then|after that|afterwards?|next|finally|followed by)|[;.]": "then",
    r"(?:, ?)?(?:while|whilst|with)": "while",
    r"(?:, ?)?(?:and|but)|,": "and",
}

# Words that add no meaning of their own.
FILLER = (
    r"a|an|the|do|does|doing|perform|make|please|robot|it|should|must|to|at|by|of|about|around|roughly|"
    r"approximately|first|learn|teach|try|keep|keeping|stay|staying|remain|remaining|hold|holding|be|"
    r"speed|pace|full|complete|perfectly|completely|!"
)

KNOWS = """\
  moving       walk, run, sprint, move, swim, crawl or hop; forward, backward, left or right; "at 2 m/s"
  turning      turn left or right ("by 90 degrees"), turn around, spin ("at 2 rad/s")
  in the air   jump (high, "0.3 m high", forward), backflip, front flip, "two backflips", land
  poses        stand, stand still, crouch, stand or balance "on the back leg", keep the poles balanced
  arms         reach the target, push the object to the goal
  modifiers    slowly, fast, softly, smoothly, upright, in place, straight, "for 5 seconds",
               without falling, without jumping, "with the head off the ground"
  joined by    while, and, then"""
