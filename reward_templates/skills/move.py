from p2p.reward_templates.motions import locomotion
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    {
        "move, go, travel, proceed, advance, navigate, cruise, glide, head (over), head forward/ahead, "
        "propel, make way, locomote, locomotion, scoot, scuttle, scurry, scamper, venture, wander out, "
        "set off/out": {},
        "back up/away/off, reverse, retreat": {"direction": "backward"},
    },
    descriptions=locomotion.DESCRIPTIONS
    + """
    It pushes off the floor with its legs and feet, which carry it along sideways or forward.
    It goes sideways like a crab, or through the water.
    """,
    examples=["move forward at 1 m/s", "go to x = 3 m, y = 2 m", "go forward 3 m, then return to the start"],
    parameters=locomotion.PARAMETERS,
    group="travel",
    passed_on=["HalfCheetah-v5"],
)
def move(r: Recipe) -> None:
    """At 0.17 V or more, by any gait."""
    verb, least = ("swim", 0.2) if r.robot.swims else ("move", 0.17)
    going = locomotion.travel(r, verb, least, 0.4)
    locomotion.keep_up(r, going)
