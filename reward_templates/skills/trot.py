from p2p.reward_templates.directions import TROT
from p2p.reward_templates.motions import gait, locomotion
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "trot",
    descriptions=locomotion.DESCRIPTIONS
    + gait.STEPPING
    + """
    Diagonal pairs of legs and feet move, lift, swing and land together, and alternate, like a horse or a dog.
    Each front leg steps together with the opposite back leg, and then the other pair.
    """,
    examples=["trot forward", "trot at 1 m/s"],
    parameters=locomotion.PARAMETERS,
    group="travel",
    absorbs=locomotion.ABSORBS,
    passed_on=["Ant-v5"],
)
def trot(r: Recipe) -> None:
    """At 0.25 V or more. Diagonal feet move together, and two feet take turns."""
    gait.require_legs(r, "trot")
    going = locomotion.travel(r, "trot", 0.25, 0.45)
    gait.step_with_every_foot(r, going)
    gait.keep_rhythm(r, going, beats=2.0, firmness=1.5)
    gait.keep_phases(r, going, TROT)
    locomotion.keep_up(r, going)
