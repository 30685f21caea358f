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
)
def clap(r: Recipe) -> None:
    """The hands come within 0.25 of an arm's length of each other, and part again."""
    left, right = gesture.arms(r)
    inward = -left.root[1] / left.length + 0.06
    apart, together = (
        {"on": "feet", "parts": gesture.reach(left, 0.6, out, -0.2), "mirror": True} for out in (0.25, inward)
    )
    values = (2 * left.root[1] + 0.5 * left.length, -0.08 * left.length)
    gesture.repeat(r, "claps", [apart], together, 2.5, "distance", values, a=left.end, b=right.end)
    gesture.stand_through(r)
