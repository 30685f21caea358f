import math

from p2p.reward_templates.motions import turning
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    {
        "turn, pivot, swivel, yaw, change heading, turn to face": {},
        "turn around/round/back, u turn, about face, (turn) (to) face opposite/other way/direction": {
            "around": True
        },
    },
    descriptions=turning.DESCRIPTIONS,
    examples=["turn left", "turn right by 45 degrees", "turn around, then walk forward"],
    parameters=(*turning.PARAMETERS, "plural"),
    group="turn",
    redirect=turning.redirect,
    passed_on=["Ant-v5"],
)
def turn(r: Recipe) -> None:
    """Ends within 20° of the angle, which is 90° unless stated, and within 0.6 L of its spot unless
    travelling."""
    quarters = r.has("direction") and not r.has("around")
    r.require(r.has("count", "angle") or not r.take("plural"), 'needs a count, as in "two turns"')
    r.accept("plural")
    turning.rotate(r, math.pi / 2 if quarters else math.tau, math.pi if r.has("around") else math.pi / 2)
