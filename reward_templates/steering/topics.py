"""What a correction can be about. Two remarks contradict each other only within one topic of one step."""

from dataclasses import dataclass

from p2p.reward_templates.intent import AERIAL, TRAVELS, TURNS, Action


@dataclass(frozen=True)
class Topic:
    options: tuple[str, ...]
    criteria: tuple[str, ...]
    """Those that can enforce it, the most telling first. If a stage has none of them, all of its own do."""
    verbs: tuple[str, ...] = ()
    """The actions that it belongs to; empty for any."""
    unit: str = ""
    axis: str = ""
    """Of its comparatives."""

    def covers(self, action: Action) -> bool:
        return not self.verbs or action.verb in self.verbs


TOPICS = {
    "action": Topic((), ()),
    "speed": Topic(("pace", "speed", "digits"), ("speed",), TRAVELS, "m/s", "speed"),
    "rate": Topic(("pace", "rate", "digits"), ("spin", "unhurried", "prompt"), TURNS, "rad/s", "speed"),
    "haste": Topic(("pace",), ("unhurried", "prompt", "arrives"), ("reach", "push"), axis="speed"),
    "direction": Topic(("direction",), ("speed", "flips", "rotation", "length"), (*TRAVELS, "jump", "flip")),
    "side": Topic(("direction", "rotary"), ("spin", "turn"), TURNS),
    "angle": Topic(("angle", "count", "around", "endless"), ("turn", "spin"), TURNS),
    "count": Topic(
        ("count", "one_flight", "plural", "endless"), ("count", "flips", "one_flight", "hops"), AERIAL
    ),
    "height": Topic(("high", "height"), ("ceiling", "height", "hops"), AERIAL, "m", "height"),
    "length": Topic(("distance",), ("longest", "length"), ("jump",), "m", "length"),
    "lift": Topic((), ("lift_height",), axis="height"),
    "posture": Topic((), ("low", "torso_height"), axis="height"),
    "time": Topic(("seconds",), (), axis="time"),
    "impact": Topic(("softly",), ("soft", "smooth"), axis="impact"),
    "jerk": Topic(("smoothly",), ("smooth",), axis="jerk"),
    "wobble": Topic((), ("wobble",), axis="wobble"),
    "lean": Topic(("upright",), ("level", "lands", "balanced", "stays_up"), axis="lean"),
    "drift": Topic(("in_place",), ("in_place", "still"), axis="drift"),
    "veer": Topic(("straight",), ("heading", "speed"), axis="veer"),
    "motion": Topic(("still",), ("still", "steady", "arrives"), axis="motion"),
    "gap": Topic((), ("arrives",), axis="gap"),
    "effort": Topic((), ("thrifty",), axis="effort"),
    "landing": Topic((), ("lands", "steady")),
    "falls": Topic(("no_falls", "no_flips"), ("stays_up", "no_crash", "never_falls")),
    "grounded": Topic(("grounded",), ("grounded",)),
    "off_floor": Topic(("off_floor",), ("off_floor", "lifted")),
    "limbs": Topic(("limbs",), ("lifted", "alone", "supported")),
    "manner": Topic(
        ("steadily", "endless", "up", "idle", "thing"), ("keeps_going", "keeps_turning", "steady", "still")
    ),
}
# Topics that a stage's `doing` words put best.
DOINGS = (
    "action",
    "speed",
    "rate",
    "haste",
    "direction",
    "side",
    "angle",
    "count",
    "height",
    "length",
    "time",
)
OPPOSITE = {"forward": "backward", "backward": "forward", "left": "right", "right": "left"}


def topic_of(option: str, action: Action) -> str | None:
    return next((name for name, t in TOPICS.items() if option in t.options and t.covers(action)), None)


def heading(action: Action) -> str | None:
    """The way that it goes or rotates, said or not. None for what stays in place."""
    if action.has("direction"):
        return str(action.options["direction"])
    if action.verb in TRAVELS and (action.verb != "hop" or action.has("speed", "pace")):
        return "forward"
    return "left" if action.verb in TURNS else "backward" if action.verb == "flip" else None
