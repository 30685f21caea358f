import math

from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions import leap, turning
from p2p.reward_templates.recipe import Recipe, rough
from p2p.reward_templates.skill import skill


@skill(
    "jump/hop turn/spin/twist, turning/spinning/twisting jump/leap, twist",
    descriptions=leap.TAKING_OFF
    + """
    It turns, twists, spins and rotates its whole body around its vertical yaw axis in the air, before its
    feet touch down.
    It lands facing the other way.
    """
    + leap.LANDING,
    examples=["jump and turn 90 degrees to the left in the air", "do a 180 jump"],
    parameters=("direction", "rotary", "angle", "around", "high", "height", "up", "aloft", "count"),
    absorbs=["jump"],
    passed_on=["Unitree Go1"],
)
def jump_turn(r: Recipe) -> None:
    """One jump, ending within 20° of the angle, which is 180° unless stated.

    Most of the turn is made in flight.
    """
    r.require(leap.begin(r, "jump") == 1, "does one turning jump in a step: repeat the step for more")
    sign, degrees = turning.side_of(r), round(math.degrees(r.take("angle", math.pi)))
    r.require(45 <= degrees <= 360, "can turn 45 to 360 degrees in a jump")
    r.accept("around", "upright")
    side, aim = "left" if sign > 0 else "right", r.param("angle", sign * math.radians(degrees))
    height = r.take(
        "height", round((0.3 if r.take("high") else 0.15) * max(r.body.height, 0.6 * r.robot.size), 2)
    )
    leap.jump_up(r, 1, height, turn=sign * degrees)
    r.doing[-1] += f", turn {degrees}° to the {side} in the air, and land on its feet"
    r.term("turn", 2.0, lambda s: (s.stage_time > 0.6) * terms.toward(terms.turned(s, s.stage_mem), aim))
    r.term(
        "twist",
        2.0,
        lambda s: (
            terms.airborne(s)
            * (s.root_ang_vel[:, 2] / (2 * aim)).clamp(-1, 1)
            * (terms.turned(s, s.stage_mem) / aim < 1)
        ),
    )
    r.observe("turn_left_to_do", lambda s: aim - terms.turned(s, s.stage_mem))
    bounds = {
        "at_least": (sign * degrees - 20) / 360,
        "at_most": (sign * degrees + 20) / 360,
        "scale": degrees / 360,
    }
    r.demand(
        "turn",
        f"Ends {degrees}° to the {side}, within 20°.",
        "turns",
        "turn",
        args={"axis": "yaw"},
        weight=3,
        **bounds,
    )
    r.demand(
        "in_the_air",
        "Turns {} in flight.",
        "air_turn",
        "twist",
        args={"direction": side},
        at_least=rough(0.6 * degrees),
        unit="°",
        weight=2,
    )
    r.course.turned, r.course.angles["yaw"] = True, r.course.angles.get("yaw", 0) + sign * degrees
