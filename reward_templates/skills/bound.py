from p2p.reward_templates.motions import gait, locomotion
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "bound, gallop",
    descriptions=locomotion.DESCRIPTIONS
    + """
    The front legs and feet move together as a pair, then the back legs, and they alternate like a rabbit or a
    horse.
    The back legs and feet push off the floor together.
    The front legs and feet reach out, touch the floor, land and catch it together.
    The legs alternate to touch the floor, in a series of leaps with a flight between strides.
    """,
    examples=["bound forward", "gallop at 3 m/s"],
    parameters=locomotion.PARAMETERS,
    group="travel",
    absorbs=locomotion.ABSORBS,
    passed_on=["HalfCheetah-v5"],
)
def bound(r: Recipe) -> None:
    """At 0.4 V or more. The front feet move together, and take turns with the back feet."""
    r.require("back_feet" in r.robot.roles, "has no front and back legs to bound on")
    going, late = locomotion.travel(r, "bound", 0.4, 0.7), ["back_feet"]
    gait.step_with_every_foot(r, going)
    gait.keep_rhythm(r, going, beats=1.8, firmness=1.5, late=late)
    gait.keep_phases(r, going, late)
    locomotion.keep_up(r, going)
