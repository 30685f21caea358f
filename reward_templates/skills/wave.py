from p2p.reward_templates.motions import gesture
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "wave (hello/hi/goodbye)",
    descriptions="""
    It raises and lifts one arm and hand up high, above its shoulder and beside its head, to head height.
    It moves and swings the hand and arm from side to side, back and forth, to greet someone.
    """
    + gesture.STANDING,
    examples=["wave", "wave your left hand 4 times"],
    parameters=(*gesture.COUNTED, "side"),
    group="arms",
    passed_on=["Robotis OP3"],
)
def wave(r: Recipe) -> None:
    """One hand, the right unless stated, stays above the shoulder and swings from side to side."""
    arm, *others = gesture.arms(r, "right")
    r.require(not others, "waves one hand: say which")
    chest, rest = r.body.part(r.body.chest), gesture.hanging(r)
    near, far = (
        {"on": "feet", "parts": rest | gesture.reach(arm, 0.3, out, up)}
        for out, up in ((0.05, 0.8), (0.65, 0.6))
    )
    values = tuple(arm.root[1] - chest.home[1] + arm.sign * out * arm.length for out in (0.05, 0.65))
    start = gesture.repeat(r, "waves", [near], far, 3, "left", values, a=arm.end, b=chest.name)
    r.doing[-1] += f", with its {gesture.side_name(arm)} hand"
    args, least = (
        {"a": arm.end, "b": chest.name, "direction": "above", "stat": "min"},
        arm.root[2] - chest.home[2] + 0.25 * arm.length,
    )
    r.demand(
        "raised",
        "That hand stays above the shoulder.",
        "offset",
        args=args,
        at_least=least,
        scale=arm.length,
        start=start,
        pay=1.0,
        weight=2,
    )
    gesture.stand_through(r)
