from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions import stance
from p2p.reward_templates.recipe import Recipe, rough
from p2p.reward_templates.skill import skill
from p2p.reward_templates.skills.stand import stand


@skill(
    "get/stand/rise (back) up, rise, get/rise/come (back) (up) on/onto/to feet, "
    "pick yourself/itself/himself up, get/climb (up) off (of) floor/ground",
    descriptions="""
    It starts lying flat on its back on the floor.
    It sits up, pushes itself up off or from the floor with its arms, hands and legs, and gathers its feet
    under it to get onto them.
    It straightens and extends its legs, and rises from the floor to its full height, to stand up tall and
    upright on its feet.
    It stands there and keeps its balance, with its head up high.
    """,
    examples=["get up", "lie down, then get up"],
    absorbs=["stand"],
    parameters=("up", "lying_on"),
    passed_on=["Walker2d-v5"],
)
def get_up(r: Recipe) -> None:
    """From the floor, it stands still within 4 s. On its feet already, it stands still."""
    r.accept("up", *["lying_on"] * bool(r.lying))
    if not r.lying:
        return stand.write(r)
    settle, r.course.lying = 4.0, ""
    r.doing.append("get up and stand still")
    r.lasts(2.0, settle)
    r.steady = False
    stance.stand_tall(r, settle)
    stance.hold_still(r, settle, slack=2, weight=0)
    r.demand(
        "stays_up", "Stays on its feet.", "upright", "rise", "upright", at_least=1.0, weight=2, start=settle
    )
    fields = {"unit": "m", "scale": r.body.height, "start": settle, "weight": 2}
    r.demand(
        "risen", "Carries its torso at {}.", "height", "rise", at_least=rough(0.75 * r.body.height), **fields
    )
    r.term("rise", 2.0, lambda s: terms.height(s).clamp(max=1))
    r.term("upright", 1.0, lambda s: terms.upright(s, 0.5) * terms.height(s).clamp(max=1))
    r.term("still", 1.5, stance.settled(r))
    # A lift on the trunk once it is near upright, as a person would be helped.
    r.assist(lambda s: terms.lift(s) * (0.7 * (s.tilt("torso") < 1.0) * (terms.height(s) < 1))[:, None])
    r.succeeds(lambda s: ~terms.fallen(s, low=0.8))
    return None
