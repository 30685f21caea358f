"""How a legged robot holds itself while it does something else: on its feet, low, or on some limbs."""

import re

from p2p.reward_templates.intent import AERIAL, Action
from p2p.reward_templates.stage import Stage
from p2p.reward_templates.vocabulary import HOW_MANY, SIDES

CROUCH = 0.7
"""A crouch is at most this share of the standing height."""


def choose_support(action: Action, stage: Stage) -> None:
    """Sets `stage.support` from the feet to stand on or to lift. Other parts stay in `off_floor`."""
    robot, limbs = stage.robot, action.take("limbs")
    if not limbs and not action.has("off_floor"):
        return
    stage.require(robot.feet, "has no legs")
    support = _parts(limbs, stage) if limbs else robot.feet
    stage.require(set(support) <= set(robot.feet), f"can stand only on its feet: {', '.join(robot.feet)}")
    lifted = dict.fromkeys(part for phrase in action.take("off_floor", ()) for part in _parts(phrase, stage))
    if others := tuple(part for part in lifted if part not in robot.feet):
        action.options["off_floor"] = others
    support = tuple(foot for foot in support if foot not in lifted)
    stage.require(support, "needs a foot on the floor")
    if len(support) == len(robot.feet):
        if limbs:
            _on_every_foot(stage)
        return
    sides = [role for role, parts in robot.roles.items() if set(parts) == set(support)]
    stage.require(sides or len(support) == 1, "can balance on one foot or on the feet of one side")
    stage.require(not stage.verbs & {"crouch", "crawl"}, "cannot keep low and balance on some legs at once")
    stage.require(len(support) > 1 or "walk" not in stage.verbs, "can hop on one leg, but not walk")
    stage.support = sides[0] if sides else support[0]
    stage.manner.append(f"on {' and '.join(support)} alone")


def _on_every_foot(stage: Stage) -> None:
    feet = stage.robot.feet
    stage.manner.append({1: "on its one foot", 2: "on both feet"}.get(len(feet), "on all its feet"))
    share = 0.8 if stage.verbs <= {"stand", "balance", "crouch"} else 0.05
    for index, foot in enumerate(feet if len(feet) > 1 else (), 1):
        name, args = f"foot{index}_down", {"parts": foot}
        stage.term(name, 0.2 * share, f's.touching("{foot}")')
        stage.criterion(
            name, f"Puts its weight on {foot}.", "touching", name, args=args, at_least=share, start=2.0
        )


def _parts(phrase: str, stage: Stage) -> tuple[str, ...]:
    """The parts that a person means by "bfoot", "head", "hind legs" or "one foot"."""
    robot = stage.robot
    phrase = re.sub(r"^(hind|fore)(?=leg|foot|feet)", r"\1 ", phrase.replace("-", " "))
    *qualifiers, noun = phrase.split()
    if noun in ("hand", "hands") and "hands" not in robot.roles and "front_feet" in robot.roles:
        qualifiers, noun = [*qualifiers, "front"], "feet"
    named = {part.name.lower(): (part.name,) for part in robot.parts} | robot.roles
    named |= dict.fromkeys(("body", "belly"), robot.roles["torso"])
    if noun not in ("leg", "legs", "foot", "feet", "limb", "limbs", "fours"):
        name = "_".join(word for word in phrase.split() if word != "both")
        stage.require(name in named, f'has no part called "{phrase}", only {", ".join(named)}')
        return named[name]
    feet = robot.feet
    for side in (SIDES[word] for word in qualifiers if word in SIDES):
        feet = tuple(foot for foot in feet if foot in robot.roles.get(f"{side}_feet", ()))
    stage.require(feet, f"has no {phrase}, only {', '.join(robot.feet)}")
    counts = {HOW_MANY[word] for word in qualifiers if word in HOW_MANY}
    if not qualifiers and noun in ("leg", "foot", "limb"):
        counts = {1}
        feet = named[noun] if noun in named and noun in feet else feet
    if counts == {1} and len(feet) == len(robot.feet) == 2:
        return robot.roles.get("right_feet") or robot.roles.get("back_feet") or feet[:1]
    stage.require(counts <= {len(feet)}, f'has {", ".join(feet)}: say which you mean by "{phrase}"')
    return feet


def hold_posture(action: Action, stage: Stage) -> None:
    if stage.support:
        on_limbs(action, stage, stage.support)
    elif stage.verbs & {"crouch", "crawl"}:
        low(stage)
    elif stage.robot.feet and "stays_up" not in stage.remedies:
        on_feet(stage)


def on_feet(stage: Stage, weight: float = 0.3) -> None:
    stage.term("upright", weight, "terms.upright(s) * terms.height(s).clamp(max=1)")
    rising = not stage.robot.starts_upright and stage.start == 0
    if rising:
        stage.term("rise", 2.0, "terms.height(s).clamp(max=1)")
    else:
        stage.failure = "terms.fallen(s, tilt=0.8, low=0.65)"
    sentence = "Stays on its feet, the right way up."
    stage.criterion("stays_up", sentence, "upright", "upright", at_least=1.0, weight=2, start=3.0 * rising)


def keep_balance(stage: Stage) -> None:
    """A biped that can topple sideways learns to stay up only if it is shown where its feet belong."""
    robot = stage.robot
    topples = len(robot.feet) == 2 and "roll" in robot.freedoms and robot.starts_upright
    if not topples or stage.support or stage.verbs & {*AERIAL, "crouch", "crawl"}:
        return
    wanted = ""
    if travel := stage.find("speed").get("args"):
        axis = "forward" if travel["direction"] in ("forward", "backward") else "left"
        share = 0.75 if travel["direction"] == axis else -0.75
        wanted = f', {axis}={share} * p["target_speed"]' + ", own_heading=True" * travel["own_heading"]
        stage.term("speed", 0.8, stage.terms["speed"][1])
    stage.term("balance", 1.0, f"terms.balanced(s{wanted})")
    stage.term("upright", 0.6, stage.terms["upright"][1])
    stage.terms.setdefault("tall", (0.6, "terms.near(terms.height(s), 0.98, 0.08)"))  # standing has its own
    stage.remedies["stays_up"] += ("balance", "tall")
    stage.failure = "terms.fallen(s, tilt=0.7, low=0.78)"
    stage.inputs |= {"footing": "terms.footing(s)", "com_vel": "s.com_vel"}


def low(stage: Stage) -> None:
    robot = stage.robot
    stage.require(robot.feet, "has no legs to crouch on")
    stage.require_standing()
    limit = CROUCH * robot.standing_height
    aim = stage.param("crouch_height", CROUCH - 0.08)
    stage.term("low", 1.5, f"terms.toward(1 - terms.height(s), 1 - {aim})")
    stage.term("upright", 0.3, "terms.upright(s)")
    stage.failure = "terms.fallen(s, tilt=0.8, low=0.3)"
    stage.criterion(
        "low",
        f"Keeps its torso below {limit:.2f} m, lower than when it stands.",
        "height",
        "low",
        at_most=limit,
        scale=robot.standing_height - limit,
        start=1.0,
        weight=3,
    )
    sentence = "Stays the right way up, with its torso off the floor."
    stage.criterion("stays_up", sentence, "upright", "upright", args={"min_height": 0.25}, at_least=1.0)


def on_limbs(action: Action, stage: Stage, name: str) -> None:
    robot, height = stage.robot, stage.robot.standing_height
    stage.require_standing()
    support, side = robot.roles.get(name, (name,)), name.removesuffix("_feet")
    rears = side in ("front", "back")
    if rears:
        action.accept("upright")  # which is as upright as it gets
    else:
        stage.term("upright", 0.5, "terms.upright(s)")
    if side == "front":  # a mere lean would lift the back feet, and is no handstand
        stage.term("steep", 1.0, 'terms.toward(s.tilt("torso"), 0.95)')
        stage.criterion("steep", "Tips its torso 45° or more.", "tilt", "steep", at_least=45.0, start=2.0)
    lifted = [foot for foot in robot.feet if foot not in support]
    # The ankle may rest on the floor, as a heel does.
    allowed = {*support, *(part.parent for part in robot.parts if part.name in support)}
    others = [name for name in robot.roles["whole_body"] if name not in allowed]
    gap, quoted = 0.15 * height, ", ".join(f'"{name}"' for name in lifted)
    stage.term("lift", 1.0, f"(s.clearance({quoted}) / {stage.param('lift_height', 3 * gap)}).clamp(0, 1)")
    stage.term("poised", 1.0, f'terms.over(s, "{name}")')
    stage.term("support", 0.3, f's.touching("{name}")')
    stage.term("tall", 0.5, "terms.height(s).clamp(max=1.1)")
    dropped = f"terms.during(s, {stage.start + 1.5:g}) & s.touched({quoted})"
    stage.failure = f"terms.fallen(s, tilt={2.0 if rears else 0.8}, low=0.6) | ({dropped})"
    stage.criterion(
        "lifted",
        f"Holds {' and '.join(lifted)} at least {gap:.2f} m off the floor.",
        "held_clear",
        "lift",
        "poised",
        args={"parts": lifted, "gap": round(gap, 3)},
        at_least=0.98,
        start=2.0,
        weight=3,
    )
    sentence = f"Nothing but the {side} leg touches the floor."
    stage.criterion("alone", sentence, "touching", "lift", args={"parts": others}, at_most=0.0, start=2.0)
    if not stage.verbs & {"hop", "run"}:
        sentence, feet = f"Rests on the {side} leg rather than leaping.", {"parts": sorted(allowed)}
        stage.criterion("supported", sentence, "touching", "support", args=feet, at_least=0.8, start=2.0)
    if not rears:
        sentence = "Never tips its torso more than 60°."
        lean = {"max_tilt": 60.0, "min_height": 0.5}
        stage.criterion("never_tips", sentence, "upright", "upright", args=lean, at_least=1.0)
    tall = {"max_tilt": 120.0, "min_height": 0.8}
    sentence = "Stands tall rather than sitting or lying."
    stage.criterion("stays_up", sentence, "upright", "tall", args=tall, at_least=0.98, start=2.0)
