"""The words that the built-in author knows, as patterns over lower-case text."""

import math
import re
from collections.abc import Callable
from typing import Any

Options = dict[str, Any]
Meaning = Options | Callable[[re.Match[str]], Options]

DIGITS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
COUNTS = {word: index + 1.0 for index, word in enumerate(DIGITS)}
COUNTS |= {"once": 1, "twice": 2, "thrice": 3, "half a": 0.5, "twenty": 20, "thirty": 30}
# A comma before three digits could be a decimal or a thousands mark, so it is not read.
NUMBER = rf"(\d+(?:\.\d+|,\d\d?)?|\.\d+|{'|'.join(COUNTS)})"
OWN = r"(?:(?:the|its|your|a|his|her) )?"
METRES = r"(?:m|meters?|metres?)"
CENTIMETRES = r"(?:cm|centimet(?:er|re)s?)"
PER_SECOND = r"(?: ?/ ?| per | a )s(?:ec(?:ond)?)?"
FLOOR = r"(?:the )?(?:ground|floor)"
HIGH = rf"(?:high(?: off {FLOOR})?|up|off {FLOOR})"
UTMOST = r"as (?:possible|you can|it can)"
NOT = r"(?:without|with no|no|never|not(?: to)?|(?:do|does|should|must)n'?t|avoid(?:ing)?)(?: ever)? "
SIDES = {"back": "back", "rear": "back", "hind": "back", "front": "front", "fore": "front"}
SIDES |= {"left": "left", "right": "right"}
HOW_MANY = {"one": 1, "1": 1, "single": 1, "two": 2, "2": 2, "both": 2, "four": 4, "4": 4}
# Any name will do here: the robot's description decides whether it has such a part.
PART = rf"((?:(?:{'|'.join([*SIDES, *HOW_MANY, 'all'])})[ -])*\w+)"


def number(match: re.Match[str]) -> float:
    return COUNTS.get(match[1]) or float(match[1].replace(",", "."))


def off_floor(match: re.Match[str]) -> Options:
    return {"off_floor": (match[1],)}


def scaled(option: str, factor: float = 1.0) -> Meaning:
    return lambda match: {option: number(match) * factor}


def ing(*stems: str) -> str:
    """Any of these verbs, plain or with -s or -ing."""
    forms = (f"{stem}(?:e?s)?|{stem.removesuffix('e')}{stem[-1]}?ing" for stem in stems)
    return f"(?:{'|'.join(forms)})"


FLIP = r"(?:flip(?:ping)?|somersault(?:ing)?)"
FLIPS = r"(?:flips|somersaults)"
POLES = rf"{OWN}(?:both |two |double |inverted )*(?:poles?|pendulums?)"
GOAL = rf"{OWN}(?:red )?(?:target|goal|dot)"
LOAD = rf"{OWN}(?:object|cylinder|puck)"

# The longest match wins. Of two as long, the earlier one does.
VERBS: dict[str, Meaning] = {
    ing("walk", "step", "stroll"): {"verb": "walk"},
    ing("run", "jog"): {"verb": "run"},
    ing("sprint", "dash"): {"verb": "run", "pace": "fast"},
    ing("move", "go", "travel"): {"verb": "move"},
    ing("back") + " up|reverse": {"verb": "move", "direction": "backward"},
    ing("swim"): {"verb": "swim"},
    ing("crawl", "creep"): {"verb": "crawl"},
    ing("hop", "bounce") + rf"|{ing('jump', 'hop', 'bounce')} up and down": {"verb": "hop"},
    ing("turn"): {"verb": "turn"},
    ing("turn") + " a?round": {"verb": "turn", "around": True},
    r"(?:full|complete) (?:turn|rotation|spin)s?": {"verb": "turn", "angle": 2 * math.pi},
    r"(?:half|u)[ -]turns?": {"verb": "turn", "angle": math.pi},
    r"quarter[ -]turns?": {"verb": "turn", "angle": math.pi / 2},
    ing("spin", "rotate") + "(?: a?round| in circles)?": {"verb": "spin"},
    ing("jump", "leap") + f"(?: off {FLOOR})?": {"verb": "jump"},
    FLIP: {"verb": "flip"},
    f"back[ -]?{FLIP}": {"verb": "flip", "direction": "backward"},
    f"front[ -]?{FLIP}": {"verb": "flip", "direction": "forward"},
    FLIPS: {"verb": "flip", "plural": True},
    f"back[ -]?{FLIPS}": {"verb": "flip", "direction": "backward", "plural": True},
    f"front[ -]?{FLIPS}": {"verb": "flip", "direction": "forward", "plural": True},
    ing("land") + rf"(?: on {OWN}(?:feet|foot))?|{ing('stick')} the landing": {"verb": "land"},
    ing("crouch", "squat", "duck") + r"(?: down)?(?: low)?|crouched": {"verb": "crouch"},
    rf"{ing('stay', 'keep', 'get')} low(?: to {FLOOR})?|low to {FLOOR}": {"verb": "crouch"},
    ing("stand") + rf"|{ing('stand', 'get')} up(?: (?:off|from) {FLOOR})?": {"verb": "stand"},
    ing("stand") + " (?:up straight|straight(?: up)?)": {"verb": "stand", "upright": True},
    ing("stop", "halt", "freeze")
    + rf"(?: moving)?|{ing('come')} to (?:a )?(?:complete |full )?(?:stop|halt|rest)": {
        "verb": "stand",
        "still": True,
    },
    ing("rest") + "|do nothing": {"verb": "stand", "still": True, "idle": True},
    ing("balance") + rf"|{ing('keep')} {OWN}balance|{ing('stay', 'remain')} balanced": {"verb": "balance"},
    ing("rear") + " up": {"verb": "stand", "limbs": "back legs"},
    "hand ?stand": {"verb": "stand", "limbs": "hands"},
    rf"{ing('balance')} {POLES}(?: upright)?(?: on the cart)?": {"verb": "poles"},
    rf"{ing('keep', 'hold')} {POLES} (?:balanced|upright|up|vertical|from falling(?: over)?)": {
        "verb": "poles"
    },
    rf"{NOT}{ing('let')} {POLES} fall(?: over)?": {"verb": "poles"},
    ing("reach") + rf"|{ing('reach', 'touch')}(?: for| to)? {GOAL}": {"verb": "reach"},
    rf"{ing('move', 'go', 'bring')} (?:{OWN}(?:fingertip|tip|arm|hand) )?to {GOAL}": {"verb": "reach"},
    rf"{ing('reach', 'touch')}(?: for)? {LOAD}": {"verb": "reach", "thing": "load"},
    rf"{ing('push', 'move')} {LOAD}(?: (?:to|onto|into|towards?) {GOAL})?": {"verb": "push"},
}

MODIFIERS: dict[str, Meaning] = {
    r"forwards?|ahead|onwards?": {"direction": "forward"},
    r"backwards?|back|in reverse": {"direction": "backward"},
    rf"(?:sideways )?(?:to {OWN})?left(?:wards?)?": {"direction": "left"},
    rf"(?:sideways )?(?:to {OWN})?right(?:wards?)?": {"direction": "right"},
    r"(?:counter|anti)[ -]?clockwise": {"direction": "left", "rotary": True},
    "clockwise": {"direction": "right", "rotary": True},
    rf"{NUMBER} ?(?:{METRES}{PER_SECOND}|mps)": scaled("speed"),
    rf"{NUMBER} ?{CENTIMETRES}{PER_SECOND}": scaled("speed", 0.01),
    rf"{NUMBER} ?(?:km ?/? ?hr?|kph|(?:km|kilomet(?:er|re)s?) (?:per|an) hour)": scaled("speed", 1 / 3.6),
    rf"{NUMBER} ?(?:mph|miles? (?:per|an) hour)": scaled("speed", 0.44704),
    rf"{NUMBER} ?(?:ft|feet){PER_SECOND}": scaled("speed", 0.3048),
    rf"{NUMBER} ?rad(?:ians?)?{PER_SECOND}": scaled("rate"),
    rf"{NUMBER} ?(?:°|deg(?:rees?)?){PER_SECOND}": scaled("rate", math.pi / 180),
    rf"{NUMBER} ?rpm": scaled("rate", math.pi / 30),
    rf"{NUMBER}[ -]?(?:°|deg(?:rees?)?)": scaled("angle", math.pi / 180),
    r"(45|90|180|270|360|720)": scaled("angle", math.pi / 180),
    rf"{NUMBER} ?{METRES} {HIGH}": scaled("height"),
    rf"{NUMBER} ?{CENTIMETRES} {HIGH}": scaled("height", 0.01),
    rf"(?:for )?{NUMBER} ?{METRES}": scaled("distance"),
    rf"(?:for )?{NUMBER} ?{CENTIMETRES}": scaled("distance", 0.01),
    rf"(?:for (?:about )?)?{NUMBER} ?(?:s|secs?|seconds?)": scaled("seconds"),
    rf"(?:for (?:about )?)?{NUMBER} ?min(?:ute)?s?": scaled("seconds", 60),
    "for a second": {"seconds": 1.0},
    "for a minute": {"seconds": 60.0},
    rf"x?{NUMBER}(?!(?:[,./\u2044-]| to )\d)(?: ?x| times?)?": scaled("count"),
    "single": {"count": 1},
    "double": {"count": 2, "one_flight": True},
    "triple": {"count": 3, "one_flight": True},
    r"slow(?:ly)?": {"pace": "slow"},
    r"fast|quick(?:ly)?|rapidly": {"pace": "fast"},
    rf"as (?:fast|quickly) {UTMOST}|(?:top|full|max(?:imum)?) speed": {"pace": "flat out"},
    rf"high(?: off {FLOOR})?|as high {UTMOST}": {"high": True},
    r"up(?:wards?)?|in(?:to)? the air": {"up": True},
    r"in[ -]place|on the spot|" + NOT + rf"(?:{ing('drift', 'move')}(?: away| the cart)?)": {
        "in_place": True
    },
    r"(?:the cart )?still|motionless|stay put|(?:stay|stop|(?:hold|keep) it) there": {"still": True},
    r"soft(?:ly)?|gentl[ey]|lightly": {"softly": True},
    r"smooth(?:ly)?|" + NOT + ing("jerk", "jitter", "shake"): {"smoothly": True},
    rf"upright|tall|{OWN}(?:torso|body|back) (?:upright|level|straight)": {"upright": True},
    NOT + rf"(?:{ing('fall', 'tip', 'topple')}(?: over| down)?|{ing('lose')} {OWN}balance)": {
        "no_falls": True
    },
    NOT + rf"{ing('flip', 'tumble')}(?: over)?": {"no_flips": True},
    r"stead(?:y|ily)|clean(?:ly)?|constant|stabl[ey]": {"steadily": True},
    r"continuously|repeatedly|keeps?(?: on)?(?= \w+ing\b)|" + NOT + ing("stop"): {"endless": True},
    r"straight|in a straight line|" + NOT + ing("turn", "spin", "veer"): {"straight": True},
    NOT + rf"(?:{ing('jump', 'hop', 'bounce')}|{ing('leave')} {FLOOR})": {"grounded": True},
    NOT + rf"{ing('touch', 'hit')} {FLOOR} with {OWN}{PART}": off_floor,
    NOT + rf"(?:{ing('let')} )?{OWN}{PART} {ing('touch', 'hit')} {FLOOR}": off_floor,
    rf"{OWN}{PART} off {FLOOR}": off_floor,
    rf"on (?:only |just )?{OWN}{PART}(?: only| alone)?": lambda match: {"limbs": match[1]},
    "first": {"first": True},
}

CONNECTORS = {
    r"then|after that|afterwards?|next|finally|followed by|->|→": "then",
    r"while|whilst|with": "while",
    r"and|but|&": "and",
    r"[,;.!?](?!\d)": "pause",
}

# Words that add no meaning of their own.
FILLER = (
    r"a|an|the|do|does|doing|perform|make|please|it|you|should|must|to|at|by|of|be|learn|teach|train|try|how|"
    r"(?:can|could) you|i(?: want|'d like| would like)|let's|get (?:it|the \w+(?<!ing))(?= to )|"
    r"robot|agent|(?:half[ -]?)?cheetah|ant|hopper|humanoid|walker(?:2d)?|swimmer|"
    r"speed|pace|full|complete|perfectly|completely|very|really|in a row|[():\"'`]|-(?= \D)|"
    rf"(?:about|around|roughly|approximately|~)(?= ?{NUMBER})|"
    rf"{ing('keep', 'stay', 'remain', 'hold')}(?= (?!then|and)\w)"
)

# Why text that starts like this is not understood.
CAUSES = {
    r"(?:without|no|not|never|nor|neither|avoid\w*|cannot|dont|\w+n't|except|instead)\b": (
        "That negation is not one that it can check. Say what to do instead."
    ),
    r"[-\u2212] ?\.?\d|minus\b": "It reads no negative numbers. Give the direction in words.",
    r"[\d,./\u2044]*\d": 'Write one number, as "2" or "2.5", with a unit that it knows.',
    r"(?:after|before|until|when|if|unless)\b": 'Name the actions in order, joined by "then".',
    r"or\b": "It cannot choose between alternatives.",
    r"(?:least|most|between|under|over|above|below|(?:\w+ )?than)\b": (
        "It takes a figure to aim at, not a bound."
    ),
    r"(?:repeat\w*|again|alternat\w+|forth)\b": (
        'It repeats no sequence. Write the steps out, as in "walk forward, then walk backward".'
    ),
    r"(?:return\w*|retrac\w+|com(?:es?|ing)|home)\b": (
        'It cannot aim at a place. Give each step its direction, as in "walk forward, then walk backward".'
    ),
    r"sideways\b": "Say left or right.",
    r"\w*[^\W\x00-\x7f]": "It reads English only.",
}

KNOWS = """\
  moving       walk, run, sprint, move, swim, crawl or hop; forward, backward, left or right; "at 2 m/s"
  turning      turn left or right ("by 90 degrees"), turn around, spin ("at 2 rad/s")
  in the air   jump (high, "0.3 m high", forward), backflip, front flip, "two backflips", land
  poses        stand, stand still, crouch, stand or balance "on the back leg", keep the poles balanced
  arms         reach the target, push the object to the goal
  modifiers    slowly, fast, softly, smoothly, upright, in place, straight, "for 5 seconds",
               without falling, without jumping, "with the head off the ground"
  joined by    while, and, then"""
