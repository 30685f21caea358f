from p2p.reward_templates.motions import gesture, stance
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "jumping jack, star jump",
    descriptions="""
    It jumps its feet and legs out wide apart to the sides as its arms go and swing up overhead.
    It swings and raises its arms and hands up overhead, above its head.
    It jumps its feet and legs back together as its arms come down, and returns to stand.
    It brings and lowers its arms back down to its sides again.
    """,
    examples=["do 5 jumping jacks"],
    parameters=gesture.COUNTED,
    passed_on=["Robotis OP3"],
)
def jumping_jacks(r: Recipe) -> None:
    """The hands go from below the shoulders to above them and back, as the feet part and close."""
    left, right = gesture.arms(r)
    r.require_standing()
    (leg, other), chest = gesture.two_legs(r, "left"), r.body.part(r.body.chest)
    closed = {"on": "feet", "parts": gesture.hanging(r)}
    spread = {leg.end: (None, round(leg.root[1] + 0.3 * leg.length, 2), None)}
    opened = {"on": "feet", "parts": gesture.reach(left, 0.2, 0.55, 0.75) | spread, "mirror": True}
    values = tuple(left.root[2] - chest.home[2] + up * left.length for up in (-0.8, 0.75))
    start = gesture.repeat(
        r, "jumping_jacks", [closed], opened, 3.5, "above", values, a=left.end, b=chest.name
    )
    gesture.in_time(r, "right_arm", "above", values, a=right.end, b=chest.name)
    narrow = leg.root[1] - other.root[1]
    gesture.in_time(r, "feet", "left", (narrow, narrow + 0.5 * leg.length), a=leg.end, b=other.end)
    stance.only_on_feet(r, start)
    stance.stay_in_place(r, weight=0.3)
