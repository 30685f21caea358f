import math

from p2p.reward_templates.motions import gesture
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "clap, applaud, applause",
    descriptions="""
    It brings its hands and palms together in front of its chest, until they meet and touch.
    It opens its arms, and pulls the hands apart again.
    """
    + gesture.STANDING,
    examples=["clap 3 times"],
    parameters=gesture.COUNTED,
    group="arms",
    passed_on=["Robotis OP3"],
)
def clap(r: Recipe) -> None:
    """The hands meet in front of the chest, and part again by a third of an arm's length."""
    left, right = gesture.arms(r)
    # Distances are between centres, and a hand may be a whole forearm.
    hand, swing = r.body.part(left.end), 0.8 * left.length
    touching = hand.thickness + 0.7 * math.dist(hand.ends[:3], hand.ends[3:]) + 0.05 * left.length
    values = touching + 0.7 * swing, touching - 0.3 * swing
    apart, together = (
        {
            "on": "feet",
            "parts": gesture.reach(left, 0.6, (gap / 2 - left.root[1]) / left.length, -0.2),
            "mirror": True,
        }
        for gap in values
    )
    gesture.repeat(r, "claps", [apart], together, 2.5, "distance", values, a=left.end, b=right.end)
    gesture.stand_through(r)
