"""Spinning on and on, and turning through an angle."""

import math

from p2p.reward_templates.behaviours.footing import hold_posture
from p2p.reward_templates.behaviours.travel import SETTLE, SPEED_TOLERANCE, stay_in_place
from p2p.reward_templates.intent import TRAVELS, Action
from p2p.reward_templates.stage import Stage

TURN_TOLERANCE = math.radians(20)


def turn(action: Action, stage: Stage) -> None:
    robot = stage.robot
    stage.require("yaw" in robot.freedoms, "cannot turn: its root does not rotate about the vertical")
    stage.require(robot.starts_upright or stage.start, "starts on the floor: ask it to stand up first")
    side = action.take("direction", "left")
    stage.require(side in ("left", "right"), f"can turn left or right, not {side}")
    travelling = bool(stage.verbs & set(TRAVELS))
    # A comfortable rate in rad/s: half a natural speed at the robot's rim.
    rate = stage.natural_speed / robot.size * (0.35 if travelling or robot.swims else 1.3)
    rate *= {None: 1.0, "slow": 0.5, "fast": 1.6, "flat out": 2.5}[pace := action.take("pace")]
    angle, count = action.take("angle"), action.take("count")
    if count is not None:
        angle = count * (angle or 2 * math.pi)
    if angle is None and action.verb == "turn" and not travelling and not action.options.keys() & {"rate"}:
        angle = None if stage.asked_seconds or "steadily" in action.options else math.pi / 2
    if angle is None:
        _spin(action, stage, side, rate, capped=pace == "slow")
    else:
        _turn_through(stage, side, angle, action.take("rate", rate))
    stage.inputs["own_frame"] = "terms.own_frame(s)"
    stage.course.turned = True
    if not travelling:
        action.take("in_place")
        stay_in_place(stage)
    hold_posture(action, stage)


def _spin(action: Action, stage: Stage, side: str, rate: float, capped: bool) -> None:
    sign, asked = (1 if side == "left" else -1), action.take("rate")
    stage.require(asked != 0, "cannot spin at no speed: ask it to stand still")
    least, most = 0.6 * rate, 1.4 * rate if capped else None
    if asked:
        least, rate, most = asked * (1 - SPEED_TOLERANCE), asked, asked * (1 + SPEED_TOLERANCE)
    action.take("steadily")
    stage.last(10.0)
    stage.require(stage.seconds > SETTLE, f"needs more than {SETTLE:g} seconds to get going")
    target = stage.param("target_rate", sign * rate)
    stage.term("spin", 1.5, f"terms.toward(s.root_ang_vel[:, 2], {target})")
    pace = f"{least:.2g} to {most:.2g} rad/s" if most else f"{least:.2g} rad/s or more"
    stage.reading.append(f"keep turning {side} at {pace}")
    low, high = (least, most) if sign > 0 else (most and -most, -least)
    sentence, window = f"Turns {side} at {pace}.", {"start": SETTLE}
    stage.criterion("spin", sentence, "turn_rate", "spin", at_least=low, at_most=high, weight=3, **window)
    args = {"direction": side}
    stage.criterion(
        "keeps_turning", "Never stalls.", "slowest_turn_rate", "spin", args=args, at_least=least / 2, **window
    )


def _turn_through(stage: Stage, side: str, angle: float, rate: float) -> None:
    stage.require(angle > TURN_TOLERANCE and rate > 0, "is judged on turns of more than 20 degrees only")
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
    stage.reading.append(f"turn {math.degrees(angle):.0f}° to the {side}")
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
