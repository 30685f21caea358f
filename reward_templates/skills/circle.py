import math

from p2p.reward_templates.inline import StagedState, Tensor, terms
from p2p.reward_templates.motions import turning
from p2p.reward_templates.recipe import Recipe, rough
from p2p.reward_templates.skill import skill
from p2p.reward_templates.skills.move import move


@skill(
    "in/around/round/along/around_in/round_in (a/one) (full/complete) circle/loop/ring, circle, "
    "circular path/route/loop, lap, orbit",
    descriptions="""
    It curves around, and turns as it follows the round path.
    It goes around and traces out the round path.
    It keeps curving, and comes back around to where it started, and closes the loop.
    """,
    examples=["walk in a circle", "walk clockwise in a circle of radius 2 m"],
    parameters=("direction", "rotary", "radius", "count", "plural", "around"),
    group="turn",
    passed_on=["Ant-v5"],
)
def circle(r: Recipe) -> None:
    """A full lap or more, never further from the circle than 0.35 of its radius.

    That is 1 L unless stated.
    """
    sign, radius = turning.side_of(r), r.take("radius", rough(r.robot.size))
    side, laps = "left" if sign > 0 else "right", r.take("count", 1)
    if "travel" not in r.groups:  # by any gait
        own, r.options = r.options, {}
        r.groups.add("travel")
        move.write(r)
        r.options = own
    r.require("target_speed" + r.step.label in r.params, "cannot go round a circle in place")
    r.require(radius >= 0.3 * r.robot.size, f"can circle with a radius of {0.3 * r.robot.size:.1f} m or more")
    r.accept("plural", "around", "endless")
    speed = r.params["target_speed" + r.step.label]
    needed = math.ceil(1.2 * laps * math.tau * radius / speed + 1)
    r.require((r.asked_seconds or needed) >= needed, f"needs {needed} s for that")
    r.lasts(needed)
    r.steady, r.course.turned, r.course.reach = False, True, r.course.reach - speed * 10 + 2 * radius
    r.doing.append(f"go {laps:g} time{'s' * (laps != 1)} round a circle of radius {radius:g} m to its {side}")
    args = {"direction": side, "radius": float(radius)}
    r.demand("laps", "Laps: {}.", "laps", "speed", "tangent", args=args, at_least=float(laps), weight=3)
    fields = {"args": args, "unit": "m", "axis": "gap", "scale": 2 * radius, "weight": 3}
    stray = r.demand(
        "on_circle",
        "Strays {} from the circle.",
        "off_circle",
        "on_circle",
        "tangent",
        at_most=rough(0.35 * radius),
        **fields,
    )

    def centre(s: StagedState) -> Tensor:
        return terms.way_to_centre(s, s.stage_mem, sign * radius)

    width = r.param("circle_width", 0.6 * (stray.most or radius))

    def moving(s: StagedState) -> Tensor:
        """Standing on the circle earns nothing."""
        return (terms.speed(s, own_heading=True) / speed).clamp(0, 1)

    r.term("on_circle", 1.5, lambda s: moving(s) * terms.near(centre(s).norm(dim=1), radius, width))
    r.term("tangent", 0.5, lambda s: terms.near(centre(s)[:, 0].atan2(sign * centre(s)[:, 1]), 0, 0.3))
    r.observe("centre", centre)
