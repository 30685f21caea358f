import math

from p2p.reward_templates.motions import turning
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "spin/rotate/twirl/whirl/revolve (around/round), spin/rotate in circles, pirouette, rotation",
    descriptions=turning.DESCRIPTIONS + "It goes round and round like a top.",
    examples=["spin in place", "spin clockwise at 2 rad/s", "spin twice"],
    parameters=(*turning.PARAMETERS, "plural"),
    group="turn",
    redirect=turning.redirect,
    passed_on=["Ant-v5"],
)
def spin(r: Recipe) -> None:
    """At 0.78 V/L rad/s or more, or 0.21 V/L when travelling or in water.

    With a count or an angle, as a turn.
    """
    r.accept("plural")
    turning.rotate(r, math.tau, None)
