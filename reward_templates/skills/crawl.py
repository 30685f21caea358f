from p2p.reward_templates.motions import gait, stance
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "crawl, creep, slink, sneak",
    descriptions=gait.DESCRIPTIONS
    + """
    It carries and lowers its body down, and crouches low with its belly near the floor, just above and off
    it, in a low profile.
    It bends its knees and legs deeply, spread wide, and pushes itself along with them.
    Never rise, stand up tall, or drag its belly.
    """,
    examples=["crawl forward", "crawl backward slowly"],
    parameters=gait.PARAMETERS,
    group="travel",
    absorbs=gait.ABSORBS,
    passed_on=["HalfCheetah-v5"],
)
def crawl(r: Recipe) -> None:
    """At 0.12 V or more, with the torso below 0.7 H and off the floor."""
    gait.require_legs(r, "crawl")
    gait.travel(r, "crawl", 0.12, 0.3)
    stance.keep_low(r)
