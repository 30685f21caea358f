"""Spinning on and on, and turning through an angle."""

import math
from typing import Any

from p2p.reward_templates.behaviours.footing import hold_posture
from p2p.reward_templates.behaviours.travel import SETTLE, SPEED_TOLERANCE, span, stay_in_place
from p2p.reward_templates.intent import TRAVELS, Action
from p2p.reward_templates.stage import Stage

TURN_TOLERANCE, BEND = math.radians(20), math.radians(15)
MAX_TURNS = 9


def turn(action: Action, stage: Stage) -> None:
    robot = stage.robot
    stage.require("yaw" in robot.freedoms, "cannot turn: its root does not rotate about the vertical")
    stage.require_standing()
    quarters = action.verb == "turn" and action.has("direction") and not action.has("around")
    side = action.take("direction", "left")
    stage.require(side in ("left", "right"), f"can turn left or right, not {side}")
    action.accept("rotary", "steadily")
    travelling = bool(stage.verbs & set(TRAVELS))
    # A comfortable rate in rad/s: half a natural speed at the robot's rim.
    rate = stage.natural_speed / robot.size * (0.35 if travelling or robot.swims else 1.3)
    rate *= {None: 1.0, "slow": 0.5, "fast": 1.6, "flat out": 2.5}[pace := action.take("pace")]
    if action.has("rate"):
        rate, pace = action.take("rate"), "exact"
        stage.require(
            0.01 <= rate <= _top_rate(stage), f"can be asked for 0.01 to {_top_rate(stage):.1f} rad/s"
        )
    angle, count, endless = action.take("angle"), action.take("count"), action.take("endless")
    if count is not None:
        stage.require(
            count <= MAX_TURNS, f'can be asked for {MAX_TURNS} turns at most. For an angle, say "degrees"'
        )
        angle = count * ((math.pi / 2 if quarters else 2 * math.pi) if angle is None else angle)
    elif angle is None and action.verb == "turn" and not endless:
        goes_on = travelling or stage.asked_seconds or pace == "exact"
        angle = math.pi if action.has("around") else None if goes_on else math.pi / 2
    action.accept("around")
    digits = action.take("digits", 2)
    if angle is None:
        _spin(stage, side, rate, pace, digits)
    else:
        _turn_through(stage, side, angle, rate, pace)
    stage.inputs["own_frame"] = "terms.own_frame(s)"
    stage.course.turned = True
    if not travelling:
        action.take("in_place")
        stay_in_place(stage)
    hold_posture(action, stage)


def _top_rate(stage: Stage) -> float:
    return 6 * stage.natural_speed / stage.robot.size


def _spin(stage: Stage, side: str, rate: float, pace: str | None, digits: int) -> None:
    sign, least, most = 1 if side == "left" else -1, 0.6 * rate, 1.4 * rate if pace == "slow" else None
    if pace == "exact":
        least, most = rate * (1 - SPEED_TOLERANCE), rate * (1 + SPEED_TOLERANCE)
    stage.last(10.0)
    target = stage.param("target_rate", sign * rate)
    stage.term("spin", 1.5, f"terms.toward(s.root_ang_vel[:, 2], {target})")
    rates = span(least, most, "rad/s", digits)
    stage.doing.append(f"keep turning {side} at {rates}")
    low, high = (least, most) if sign > 0 else (most and -most, -least)
    sentence, window = f"Turns {side} at {rates}.", {"start": SETTLE}
    stage.criterion("spin", sentence, "turn_rate", "spin", at_least=low, at_most=high, weight=3, **window)
    args = {"direction": side}
    stage.criterion(
        "keeps_turning", "Never stalls.", "slowest_turn_rate", "spin", args=args, at_least=least / 2, **window
    )


def _turn_through(stage: Stage, side: str, angle: float, rate: float, pace: str | None) -> None:
    stage.require(angle > TURN_TOLERANCE, "is judged on turns of more than 20 degrees only")
    seconds = stage.asked_seconds or math.inf
    stage.require(angle / seconds <= _top_rate(stage), f"cannot turn that far in {seconds:g} s")
    goal = angle if side == "left" else -angle
    stage.last(math.ceil(angle / rate) + 3.0)
    stage.steady = False
    turned, aim = (
        f'terms.since(s, mem, "yaw_{stage.start:g}", s.yaw, {stage.start:g})',
        stage.param("angle", goal),
    )
    stage.term("turn", 1.5, f"terms.toward({turned}, {aim})")
    stage.term("facing", 0.5, f"terms.near({turned}, {aim}, 0.15)")
    stage.inputs["turn_left_to_do"] = f"{aim} - {turned}"
    stage.doing.append(
        f"turn {math.degrees(angle):.0f}° to the {side}" + f" at {rate:.2g} rad/s" * (pace == "exact")
    )
    low, high = ((goal + slack) / (2 * math.pi) for slack in (-TURN_TOLERANCE, TURN_TOLERANCE))
    stage.criterion(
        "turn",
        f"Ends {math.degrees(angle):.0f}° to the {side}, within 20°.",
        "turns",
        "turn",
        "facing",
        args={"axis": "yaw"},
        at_least=low,
        at_most=high,
        scale=angle / (2 * math.pi),
        weight=3,
    )
    if stage.robot.swims:
        _end_uncurled(stage, f"terms.near({turned}, {aim}, 0.5)")
    due, turns = max(angle / rate, 0.5), goal / (2 * math.pi)
    onward, short = ("at_least", "at_most") if goal > 0 else ("at_most", "at_least")
    fields: dict[str, Any] = {"args": {"axis": "yaw"}, "scale": abs(turns)}
    if pace in ("slow", "exact"):
        schedule = f"((s.time - {stage.start:g}) / {due:.2f}).clamp(0, 1)"
        stage.inputs["turn_schedule"] = schedule
        stage.term("hurry", -3.0, f"({turned} / {aim} - {schedule}).clamp(0, 1)")
        sentence = f"Has made at most two thirds of the turn after {due / 2:.1f} s."
        stage.criterion(
            "unhurried", sentence, "turns", "hurry", end=due / 2, **fields, **{short: turns / 1.5}
        )
    if pace in ("fast", "flat out", "exact"):
        sentence, nearly = f"Has made the turn after {due + 1:.1f} s.", low if goal > 0 else high
        stage.criterion("prompt", sentence, "turns", "turn", end=due + 1, **fields, **{onward: nearly})


def _end_uncurled(stage: Stage, arrived: str) -> None:
    """A swimmer's root is its head, which can face any way by bending alone."""
    stage.term("uncurled", 1.5, f"{arrived} * terms.home_pose(s, 0.5)")
    for index, joint in enumerate(stage.robot.joints, 1):
        sentence, args = f"Ends with {joint.name} straight, within 15°.", {"joint": joint.name}
        bounds = {"at_least": joint.home - BEND, "at_most": joint.home + BEND, "scale": 1.5}
        stage.criterion(
            f"uncurled{index}", sentence, "joint_position", "uncurled", args=args, start=-1.0, **bounds
        )
