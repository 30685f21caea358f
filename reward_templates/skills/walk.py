from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions import gait, locomotion
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    {
        "walk, stroll, stride, amble, saunter, mosey, take (a_few) steps, step": {},
        "sidestep, sidle, side shuffle, shuffle, strafe, crab walk, lateral/sideways shuffle/step": {
            "lateral": True
        },
        "backpedal": {"direction": "backward"},
    },
    descriptions=locomotion.DESCRIPTIONS
    + gait.STEPPING
    + """
    It always has one foot in contact with the floor, like a person or a crab.
    Never run, jog, sprint or rush.
    """,
    examples=["walk forward", "walk backward slowly", "walk 3 m to the left", "walk to x = 3 m, y = 2 m"],
    parameters=locomotion.PARAMETERS,
    group="travel",
    absorbs=locomotion.ABSORBS,
    redirect=lambda options: "march" if "in_place" in options else None,
    passed_on=["Ant-v5", "Walker2d-v5", "Humanoid-v5"],
)
def walk(r: Recipe) -> None:
    """At 0.17 to 0.65 V. Every foot steps, two legs pass each other, and it is airborne 15% of the time at
    most."""
    gait.require_legs(r, "walk")
    going = locomotion.travel(r, "walk", 0.17, 0.3, 0.65)
    gait.step_with_every_foot(r, going)
    gait.keep_rhythm(r, going, beats=2.6, firmness=1.0 if r.body.erect else 0.5 * r.brief)
    # A first step that is wary of leaving the floor may never be taken.
    wary = r.body.tippiness or (r.first and r.alone and r.steady and not (r.brief or r.body.erect))
    r.term("grounded", -0.3 if wary else -1.0, lambda s: terms.airborne(s))
    if not (wary or r.body.erect):  # a contact that flickers tells it little, and its bouncing much
        bob, (weight, speed) = 0.1 * r.body.speed, r.terms["speed"]
        r.terms["speed"] = 2.5 * weight, speed  # or standing still would be the way to avoid both
        r.term("no_bounce", 0.7, lambda s: terms.near(s.com_vel[:, 2], 0, bob))
    claim = "Walks rather than leaps: a foot is nearly always down."
    r.demand("grounded", claim, "airborne", "grounded", "no_bounce", at_most=0.15, scale=0.6, **going.window)
    locomotion.keep_up(r, going)
