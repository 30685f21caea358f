from p2p.reward_templates.motions import floor, gesture
from p2p.reward_templates.motions.keyframes import lowered
from p2p.reward_templates.recipe import Recipe, rough
from p2p.reward_templates.skill import skill


@skill(
    "kneel (down), get/go/drop/lower/sink (yourself/itself) (down) on/onto/to (both) knees",
    descriptions=floor.DESCENDING
    + """
    It bends its legs until its knees and shins rest on the floor, and rests and waits there.
    Its upper body, chest and head are upright above its hips and knees.
    """,
    examples=["kneel"],
    passed_on=["Walker2d-v5"],
)
def kneel(r: Recipe) -> None:
    """Both shins are on the floor, and the torso is still, within 25° of upright."""
    floor.require_erect(r)
    legs, body = r.body.legs, r.body
    shins = {leg.end: (round(-0.5 * leg.length, 2), None, 0.08) for leg in legs}
    shins |= {leg.lower: (round(-0.22 * leg.length, 2), None, 0.06) for leg in legs}
    settle = gesture.hold(
        r, *[floor.squatting(r, 0.75)] * (not r.lying), {"pitch": 0, "parts": shins | lowered(r.robot, 0.68)}
    )
    r.doing.append("kneel upright")
    r.demand(
        "level",
        "Its torso leans {}.",
        "tilt",
        args={"parts": body.chest, "stat": "max"},
        at_most=25.0,
        unit="°",
        scale=90.0,
        start=settle,
        pay=1.0,
        meets=["upright"],
    )
    kneeling = body.height - 0.48 * legs[0].length
    bounds = {"at_least": rough(0.8 * kneeling), "at_most": rough(1.15 * kneeling), "scale": kneeling}
    r.demand("low", "Carries its torso at {}.", "height", unit="m", start=settle, pay=1.5, weight=2, **bounds)
    floor.rest_on(r, settle, **{f"{gesture.side_name(leg)}_knee": [leg.lower, leg.upper] for leg in legs})
    r.fails(lambda s: s.tilt(body.chest) > 1.2)
