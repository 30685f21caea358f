from p2p.reward_templates.motions import gait, locomotion
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    {"run": {}, "jog": {"usual_pace": "moderate"}, "sprint, dash, race": {"usual_pace": "fast"}},
    descriptions=locomotion.DESCRIPTIONS
    + gait.STEPPING
    + """
    It drives hard off the floor with its legs, in long, fast strides.
    Never walk.
    """,
    examples=["run forward", "run backward at 2 m/s", "sprint 10 m, then stop"],
    parameters=locomotion.PARAMETERS,
    group="travel",
    absorbs=locomotion.ABSORBS,
    passed_on=["HalfCheetah-v5", "Walker2d-v5"],
)
def run(r: Recipe) -> None:
    """At 0.7 V or more. Every foot steps, and two legs pass each other."""
    gait.require_legs(r, "run", least=1)
    going = locomotion.travel(r, "run", 0.7, 0.95)
    gait.step_with_every_foot(r, going)
    if r.body.erect:
        gait.keep_rhythm(r, going, beats=1.8, firmness=0)
    locomotion.keep_up(r, going)
