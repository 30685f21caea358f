from p2p.reward_templates.motions import floor, gesture
from p2p.reward_templates.recipe import Recipe, rough
from p2p.reward_templates.skill import skill


@skill(
    "(glute/hip) bridge, hip raise",
    descriptions="""
    It lies flat on its back on the floor, and bends its knees.
    It pushes, lifts and raises its hips up high off the floor, toward the ceiling, with its back bent, and
    holds them there.
    Its shoulders, upper back, head and feet are planted flat down on the floor.
    Never let its hips sag, drop or touch the floor.
    """,
    examples=["hold a bridge"],
    passed_on=["HumanoidStandup-v5"],
)
def bridge(r: Recipe) -> None:
    """On its back, on its shoulders and feet, with the hips still and 0.08 H off the floor."""
    floor.require_erect(r, needs_arms=True)
    body = r.body
    back = body.part(body.chest).home[2] - body.legs[0].root[2]
    feet = {leg.end: (round(back + 0.55 * leg.length, 2), None, 0.07) for leg in body.legs}
    pose = {"on": [body.chest, "feet"], "pitch": -115, "parts": feet}
    settle = gesture.hold(r, *floor.onto_back(r), pose)
    r.doing.append("hold a bridge")
    fields = {
        "args": {"parts": body.hips, "stat": "min"},
        "unit": "m",
        "scale": 0.15 * body.height,
        "weight": 3,
    }
    r.demand(
        "hips_up",
        "Its hips are {} off the floor.",
        "clearance",
        at_least=rough(0.08 * body.height),
        start=settle,
        pay=2.0,
        **fields,
    )
    r.demand(
        "facing",
        "Faces up.",
        "elevation",
        args={"axis": "forward"},
        at_least=35.0,
        scale=120.0,
        start=settle,
        pay=0.5,
    )
    floor.rest_on(
        r,
        settle,
        shoulders=[body.chest, *r.robot.roles.get("head", ())],
        **{f"{gesture.side_name(leg)}_foot": [leg.end] for leg in body.legs},
    )
