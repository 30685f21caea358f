from p2p.reward_templates.motions import floor, gesture, stance
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "bow, bend/lean forward/over at waist/hips",
    descriptions=gesture.STANDING
    + """
    It bends, tips, leans and folds its upper body, head and chest forward and down deeply, at the waist and
    hips.
    It holds that, and pauses briefly.
    It straightens, rises and comes back up, and returns to stand upright again.
    """,
    examples=["take a bow", "bow twice"],
    parameters=gesture.COUNTED,
    passed_on=["Robotis OP3"],
)
def bow(r: Recipe) -> None:
    """The chest tips forward past 45° and comes back within 20°, with only the feet on the floor."""
    floor.require_erect(r)
    r.require_standing()
    body, legs = r.body, {leg.lower: (None, None, r.body.part(leg.lower).home[2]) for leg in r.body.legs}
    bent = {"on": "feet", "pitch": 65, "parts": legs}
    start = gesture.repeat(
        r, "bows", [{"on": "feet", "pitch": 0}], bent, 8, "tilt", (0, 65), usual=1, a=body.chest
    )
    r.demand(
        "forward",
        "Never leans back.",
        "elevation",
        args={"axis": "forward", "stat": "max"},
        at_most=25.0,
        scale=60.0,
        pay=0.3,
    )
    stance.only_on_feet(r, start, tilt=100.0)
    stance.stay_in_place(r, weight=0.3)
