from p2p.reward_templates.motions import gesture
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    {"punch, jab": {}, "left jab/punch": {"side": "left"}, "right jab/punch": {"side": "right"}},
    descriptions="""
    It throws, extends and drives one arm and fist fast straight out forward in front, to its full extension.
    It retracts it, and pulls and brings it back to its chest, into a guard.
    """
    + gesture.STANDING,
    examples=["punch 3 times", "throw a left jab"],
    parameters=(*gesture.COUNTED, "side"),
    group="arms",
    passed_on=["Robotis OP3"],
)
def punch(r: Recipe) -> None:
    """One hand, the right unless stated, goes out 0.7 of an arm's length in front, near shoulder height, and
    back."""
    arm, *others = gesture.arms(r, "right")
    r.require(not others, "punches with one arm: say which")
    chest = r.body.part(r.body.chest)
    guard, out = ({"on": "feet", "parts": gesture.reach(arm, ahead, 0.1, -0.1)} for ahead in (0.35, 0.95))
    values = tuple(arm.root[0] - chest.home[0] + ahead * arm.length for ahead in (0.35, 0.9))
    start = gesture.repeat(r, "punches", [guard], out, 2.5, "ahead", values, usual=1, a=arm.end, b=chest.name)
    r.doing[-1] += f", with its {gesture.side_name(arm)} arm"
    level = {
        name: arm.root[2] - chest.home[2] + way * arm.length
        for name, way in (("at_least", -0.4), ("at_most", 0.3))
    }
    args = {"a": arm.end, "b": chest.name, "direction": "above"}
    r.demand(
        "raised",
        "That hand stays near shoulder height.",
        "offset",
        args=args,
        scale=arm.length,
        start=start,
        pay=0.5,
        **level,
    )
    gesture.stand_through(r)
