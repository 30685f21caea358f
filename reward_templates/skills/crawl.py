from p2p.reward_templates.motions import gait, locomotion, stance
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "crawl, creep, slink, sneak",
    descriptions=locomotion.DESCRIPTIONS
    + """
    It carries and lowers its body down, and crouches low with its belly near the floor, just above and off
    it, in a low profile.
    It bends its knees and legs deeply, spread wide, and pushes itself along with them.
    Never rise, stand up tall, or drag its belly.
    """,
    examples=["crawl forward", "crawl backward slowly"],
    parameters=locomotion.PARAMETERS,
    group="travel",
    absorbs=locomotion.ABSORBS,
    passed_on=["HalfCheetah-v5"],
)
def crawl(r: Recipe) -> None:
    """At 0.12 V or more, with the torso below 0.7 H and off the floor."""
    gait.require_legs(r, "crawl")
    locomotion.travel(r, "crawl", 0.12, 0.3)
    stance.keep_low(r)
