from p2p.reward_templates.motions import locomotion
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "swim, slither, wriggle, wiggle forward/ahead/along, undulate forward/ahead, paddle",
    descriptions=locomotion.DESCRIPTIONS
    + """
    It undulates, and alternately bends its joints and segments from side to side, back and forth, like an
    eel, a fish or a snake.
    It sends a wave along its body from head to tail, like a snake.
    It undulates like an eel or a snake, and pushes itself through and against the water.
    """,
    examples=["swim forward", "swim backward", "swim 2 m"],
    parameters=locomotion.PARAMETERS,
    group="travel",
    absorbs=locomotion.ABSORBS,
    passed_on=["Swimmer-v5"],
)
def swim(r: Recipe) -> None:
    """At 0.2 V or more."""
    r.require(r.robot.swims, "has no water to swim in")
    locomotion.travel(r, "swim", 0.2, 0.4)
