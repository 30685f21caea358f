from p2p.reward_templates.motions import floor, gesture
from p2p.reward_templates.recipe import Recipe, rough
from p2p.reward_templates.skill import skill


@skill(
    "sit (down), sit up, have/take (a) seat, seated",
    descriptions=floor.DESCENDING
    + """
    It starts lying flat on its back, and lifts and raises its upper body and chest up off the floor.
    It lowers its hips down to rest on the floor, with its legs out straight in front.
    Its back, upper body and chest are up, upright and vertical.
    Never end up lying flat, or fall back.
    """,
    examples=["sit down", "sit up and stay seated"],
    parameters=("count", "plural", "up"),
    redirect=lambda options: "sit_ups" if options.keys() & {"count", "plural"} else None,
    passed_on=["HumanoidStandup-v5"],
)
def sit(r: Recipe) -> None:
    """The hips are on the floor, and the chest is still, within 35° of upright."""
    floor.require_erect(r)
    body = r.body
    settle = gesture.hold(r, *floor.onto_back(r)[:1], floor.sitting(r, -10))
    r.doing.append("sit upright on the floor")
    r.accept("up")
    fields = {"args": {"parts": body.chest, "stat": "max"}, "unit": "°", "scale": 120.0, "meets": ["upright"]}
    r.demand("level", "Its chest leans {}.", "tilt", at_most=35.0, start=settle, pay=2.0, weight=3, **fields)
    seat = [body.hips, *(leg.upper for leg in body.legs)]
    fields = {"args": {"parts": body.hips, "stat": "max"}, "unit": "m", "scale": body.height}
    r.demand(
        "low",
        "Its hips are {} off the floor.",
        "clearance",
        at_most=rough(0.06 * body.height),
        start=settle,
        pay=1.0,
        weight=2,
        **fields,
    )
    floor.rest_on(r, settle, seat=seat)
