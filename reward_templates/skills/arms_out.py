from p2p.reward_templates.motions import gesture
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "t pose, (hold/stretch/spread/extend/raise/put/lift) (both) arms (straight/held/stretched/extended) "
    "out/outward/wide/sideways (wide) (to_side/to_each_side/to_both_side), "
    "(hold/stretch/spread/extend/raise/put/lift) (both) arms (straight) to (each/both) side",
    descriptions="""
    It extends, sticks and lifts its arms and hands straight out wide to the sides,
    level and horizontal at shoulder
    height.
    Its arms and elbows are straight and parallel to the floor, like a letter T.
    Never let its arms drop, sag or bend.
    """
    + gesture.STANDING,
    examples=["hold a T-pose"],
    group="arms",
    passed_on=["Robotis OP3"],
)
def arms_out(r: Recipe) -> None:
    """Both hands are 0.7 of an arm's length out to the sides, at about the height of the shoulders."""
    arms, chest = gesture.arms(r), r.body.part(r.body.chest)
    settle = gesture.hold(
        r, {"on": "feet", "parts": {k: v for arm in arms for k, v in gesture.reach(arm, 0.1, 1, 0).items()}}
    )
    r.doing.append("hold its arms out to the sides")
    for arm in arms:
        side, args = gesture.side_name(arm), {"a": arm.end, "b": chest.name}
        fields = {"scale": arm.length, "start": settle, "pay": 0.7, "weight": 2}
        far = {
            "at_least" if arm.sign > 0 else "at_most": arm.root[1]
            - chest.home[1]
            + 0.7 * arm.sign * arm.length
        }
        r.demand(
            f"{side}_out",
            f"Its {side} hand is out to the side.",
            "offset",
            args=args | {"direction": "left"},
            **far,
            **fields,
        )
        level = {
            name: arm.root[2] - chest.home[2] + way * arm.length
            for name, way in (("at_least", -0.25), ("at_most", 0.25))
        }
        r.demand(
            f"{side}_level",
            f"Its {side} hand is level with the shoulder.",
            "offset",
            args=args | {"direction": "above"},
            **level,
            **fields,
        )
    gesture.stand_through(r)
