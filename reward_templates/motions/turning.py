"""Turning about the vertical: on and on, or through an angle."""

import math

from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions.stance import SETTLE, keep_stance, stay_in_place
from p2p.reward_templates.recipe import TOLERANCE, Recipe, rough

PARAMETERS = ("direction", "rotary", "pace", "rate", "angle", "around", "count")
DESCRIPTIONS = """
    It rotates and twists its whole body around its own vertical yaw axis, about its centre.
    It steps and shuffles around with its legs and feet, which push on the floor.
    It changes its heading, and ends facing that way, or the other way.
    Never reverse, stall, pause or stop.
    Never walk, move or travel away forward or backward.
"""
TURN_TOLERANCE, BEND = math.radians(20), math.radians(15)
MAX_TURNS = 9


def redirect(options: dict[str, object]) -> str | None:
    """Rotating backward is a flip, and turning in the air is a jump."""
    return (
        "flip"
        if options.get("direction") in ("forward", "backward")
        else "jump_turn"
        if "aloft" in options
        else None
    )


def side_of(r: Recipe) -> int:
    r.require("yaw" in r.robot.freedoms, "cannot turn: its root does not rotate about the vertical")
    side = r.take("direction", r.options.get("rotary", "left"))
    r.require(side == r.take("rotary", side), "cannot turn both ways at once")
    r.require(side in ("left", "right"), f"can turn left or right, not {side}")
    return 1 if side == "left" else -1


def rotate(r: Recipe, each: float, usual: float | None) -> None:
    """Through `each` rad for every one counted. With no count or angle, through `usual`, or on and on."""
    sign, travelling = side_of(r), "travel" in r.groups
    r.require_standing()
    natural, pace = r.body.speed / r.robot.size, r.take("pace")
    rate = natural * (0.35 if travelling or r.robot.swims else 1.3)
    rate *= {"slow": 0.5, "fast": 1.6, "flat out": 2.5}.get(pace, 1.0)
    if r.has("rate"):
        rate, pace = r.take("rate"), "exact"
        r.require(0.01 <= rate <= 6 * natural, f"can be asked for 0.01 to {6 * natural:.1f} rad/s")
    angle, count, endless = r.take("angle"), r.take("count"), r.take("endless")
    r.require(
        (count or 0) <= MAX_TURNS, f'can be asked for {MAX_TURNS} turns at most. For an angle, say "degrees"'
    )
    if count is not None:
        angle = count * (angle or each)
    elif (
        angle is None
        and not endless
        and (r.has("around") or not (travelling or r.asked_seconds or pace == "exact"))
    ):
        angle = usual
    r.accept("around")
    if angle is None:
        _spin(r, sign, rate, pace)
    else:
        r.require(angle > TURN_TOLERANCE, "is judged on turns of more than 20 degrees only")
        r.require(angle / (r.asked_seconds or math.inf) <= 6 * natural, "cannot turn that far in that time")
        _turn_through(r, sign, angle, rate, pace)
    r.observe("own_frame", lambda s: terms.own_frame(s))
    r.course.turned = True
    if not travelling:
        stay_in_place(r, weight=1.5 if r.steady else 0.7)
    keep_stance(r)


def _spin(r: Recipe, sign: int, rate: float, pace: str | None) -> None:
    least, most = rough(0.6 * rate), rough(1.4 * rate) if pace in ("slow", "moderate") else None
    if pace == "exact":
        least, most = rate * (1 - TOLERANCE), rate * (1 + TOLERANCE)
    side, (low, high) = (
        "left" if sign > 0 else "right",
        (least, most) if sign > 0 else (most and -most, -least),
    )
    fields = {"unit": "rad/s", "axis": "speed", "weight": 3, "start": SETTLE}
    bounds = r.demand(
        "spin",
        "Turns at {}, where left is positive.",
        "turn_rate",
        "spin",
        at_least=low,
        at_most=high,
        **fields,
    )
    bounds = bounds if sign > 0 else bounds.mirrored()
    r.lasts(4.0 if r.brief else 10.0)
    r.pays_at_once()
    r.doing.append(f"keep turning {side} at {bounds}")
    target = r.param("target_rate", sign * bounds.aim(rate))
    r.term("spin", 1.5, lambda s: terms.toward(s.root_ang_vel[:, 2], target))
    slowest = (bounds.least or abs(target) / 2) / 2
    r.demand(
        "keeps_turning",
        "Never stalls.",
        "slowest_turn_rate",
        "spin",
        args={"direction": side},
        at_least=slowest,
        start=SETTLE,
    )


def _turn_through(r: Recipe, sign: int, angle: float, rate: float, pace: str | None) -> None:
    side, degrees = "left" if sign > 0 else "right", round(math.degrees(angle))
    low, high = ((sign * angle + slack) / math.tau for slack in (-TURN_TOLERANCE, TURN_TOLERANCE))
    claim, fields = (
        f"Ends {degrees}° to the {side}, within 20°.",
        {"args": {"axis": "yaw"}, "scale": angle / math.tau},
    )
    turns = r.demand(
        "turn",
        claim,
        "turns",
        "turn",
        "turning",
        "facing",
        at_least=low,
        at_most=high,
        axis="angle",
        weight=3,
        **fields,
    )
    aim = r.param("angle", math.tau * turns.aim(sign * angle / math.tau))
    sign, nearly, due = (
        1 if aim > 0 else -1,
        max(abs(aim) - TURN_TOLERANCE, abs(aim) / 2),
        max(abs(aim) / rate, 0.5),
    )
    args = {"direction": "left" if sign > 0 else "right", "degrees": float(round(math.degrees(nearly)))}
    soonest, latest = (
        rough(due / 2) if pace in ("slow", "exact") else None,
        rough(due + 1) if pace in ("fast", "flat out", "exact") else None,
    )
    fields = {"args": args, "unit": "s", "axis": "-speed", "usual": due}
    time = r.demand(
        "pace", "Takes {} to turn.", "turn_time", "hurry", "turn", at_least=soonest, at_most=latest, **fields
    )
    due = max(due, 1.5 * (time.least or 0))
    r.lasts(math.ceil(due) + 3.0)
    r.steady = False
    r.doing.append(
        f"turn {abs(math.degrees(aim)):.0f}° to the {args['direction']}"
        + f" at {rate:.2g} rad/s" * (pace == "exact")
    )
    r.term(
        "turn",
        1.5 * (1.5 if time.moved and time.most else 1),
        lambda s: terms.toward(terms.turned(s, s.stage_mem), aim),
    )
    if r.robot.feet and not time.least:  # it pays at once for what the angle shows only later
        r.term(
            "turning",
            1.0,
            lambda s: (
                (s.root_ang_vel[:, 2] / rate).clamp(-1, 1)
                * ((aim - terms.turned(s, s.stage_mem)) / 0.5).clamp(-1, 1)
            ),
        )
    r.term(
        "facing", 1.0 if r.robot.feet else 0.5, lambda s: terms.near(terms.turned(s, s.stage_mem), aim, 0.15)
    )
    r.observe("turn_left_to_do", lambda s: aim - terms.turned(s, s.stage_mem))
    if time.least:
        r.observe("turn_schedule", lambda s: (s.stage_time / due).clamp(0, 1))
        r.term(
            "hurry",
            -3.0,
            lambda s: (terms.turned(s, s.stage_mem) / aim - (s.stage_time / due).clamp(0, 1)).clamp(0, 1),
        )
    if not r.asked_seconds:
        bound = {"at_least" if sign > 0 else "at_most": sign * nearly / math.tau}
        r.until(
            lambda s: terms.best(s.stage_mem, "most", sign * terms.turned(s, s.stage_mem)) >= nearly,
            "turns",
            1.5,
            args={"axis": "yaw"},
            **bound,
        )
    if not r.robot.feet:  # its root is then its head, which can face any way by bending alone
        r.term(
            "uncurled",
            1.5,
            lambda s: terms.near(terms.turned(s, s.stage_mem), aim, 0.5) * terms.home_pose(s, 0.5),
        )
        for index, joint in enumerate(r.robot.joints, 1):
            claim, bounds = (
                f"Ends with {joint.name} straight, within 15°.",
                {"at_least": joint.home - BEND, "at_most": joint.home + BEND},
            )
            r.demand(
                f"uncurled{index}",
                claim,
                "joint_position",
                "uncurled",
                args={"joint": joint.name},
                scale=1.5,
                start=-1.0,
                **bounds,
            )
