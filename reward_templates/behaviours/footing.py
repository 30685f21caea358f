"""How a legged robot holds itself while it does something else: on its feet, low, or on some limbs."""

from p2p.reward_templates.intent import Action
from p2p.reward_templates.stage import Stage

CROUCH = 0.7
"""A crouch is at most this share of the standing height."""


def hold_posture(action: Action, stage: Stage) -> None:
    if limbs := action.take("limbs"):
        on_limbs(stage, limbs)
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


def low(stage: Stage) -> None:
    robot = stage.robot
    stage.require(robot.feet and robot.starts_upright, "has no stance to crouch from")
    limit = CROUCH * robot.standing_height
    stage.term("low", 1.0, f"terms.near(terms.height(s), {stage.param('crouch_height', CROUCH - 0.08)}, 0.1)")
    stage.term("upright", 0.3, "terms.upright(s)")
    stage.failure = "terms.fallen(s, tilt=0.8, low=0.3)"
    stage.criterion(
        "low",
        f"Keeps its torso below {limit:.2f} m, against {robot.standing_height:.2f} m standing.",
        "height",
        "low",
        at_most=limit,
        scale=robot.standing_height - limit,
        start=1.0,
        weight=3,
    )
    sentence = "Stays the right way up, with its torso off the floor."
    stage.criterion("stays_up", sentence, "upright", "upright", args={"min_height": 0.25}, at_least=1.0)


def on_limbs(stage: Stage, side: str) -> None:
    robot, height = stage.robot, stage.robot.standing_height
    sides = [name.removesuffix("_feet") for name in robot.roles if name.endswith("_feet")]
    if side == "one":
        stage.require(robot.feet, "has no legs")
        if len(robot.feet) == 1:
            return on_feet(stage)
        stage.require(len(robot.feet) == 2, f"has {len(robot.feet)} legs: name a side, {' or '.join(sides)}")
        side = "right" if "right" in sides else "back"
    stage.require(side in sides, f"has no {side} legs" + (f", only {' and '.join(sides)}" if sides else ""))
    stage.require(robot.starts_upright or stage.start, "starts on the floor: ask it to stand up first")
    support = robot.roles[f"{side}_feet"]
    lifted = [foot for foot in robot.feet if foot not in support]
    # The ankle may rest on the floor, as a heel does.
    allowed = {*support, *(part.parent for part in robot.parts if part.name in support)}
    others = [name for name in robot.roles["whole_body"] if name not in allowed]
    gap, quoted = 0.15 * height, ", ".join(f'"{name}"' for name in lifted)
    stage.term("lift", 1.0, f"(s.clearance({quoted}) / {stage.param('lift_height', 3 * gap)}).clamp(0, 1)")
    stage.term("poised", 1.0, f'terms.over(s, "{side}_feet")')
    stage.term("support", 0.3, f's.touching("{side}_feet")')
    stage.term("tall", 0.5, "terms.height(s).clamp(max=1.1)")
    dropped = f"terms.during(s, {stage.start + 1.5:g}) & s.touching({quoted})"
    stage.failure = f"terms.fallen(s, tilt=2.0, low=0.6) | ({dropped})"
    stage.reading.append(f"on {' and '.join(support)} alone")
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
    if "hop" not in stage.verbs:
        sentence, feet = f"Rests on the {side} leg rather than leaping.", {"parts": sorted(allowed)}
        stage.criterion("supported", sentence, "touching", "support", args=feet, at_least=0.8, start=2.0)
    tall = {"max_tilt": 120.0, "min_height": 0.8}
    sentence = "Stands tall rather than sitting or lying."
    stage.criterion("stays_up", sentence, "upright", "tall", args=tall, at_least=0.98, start=2.0)
    return None
