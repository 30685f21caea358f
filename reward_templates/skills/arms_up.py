from p2p.reward_templates.motions import gesture
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    {
        "(raise/lift/put/hold/stretch/extend/reach/throw) (both) arms/hands (straight/high/raised/held) "
        "up/overhead/above_head/over_head/in_air/skyward/toward_ceiling/toward_sky/to_sky/to_ceiling "
        "(high) (above_head/over_head/overhead/in_air), raise/lift (both) arms/hands": {},
        "raise/lift left arm/hand (up/overhead)": {"side": "left"},
        "raise/lift right arm/hand (up/overhead)": {"side": "right"},
    },
    descriptions="""
    It raises, extends, moves and reaches its arms and hands straight up high, overhead above its head, toward
    the sky, and leaves them there.
    Never let its arms drop or lower them.
    """
    + gesture.STANDING,
    examples=["raise both arms overhead", "raise your right hand"],
    parameters=("side",),
    group="arms",
    passed_on=["Robotis OP3"],
)
def arms_up(r: Recipe) -> None:
    """The hands are 0.55 of an arm's length above the shoulders."""
    arms, chest = gesture.arms(r), r.body.part(r.body.chest)
    raised = {name: place for arm in arms for name, place in gesture.reach(arm, 0.25, 0.25, 0.9).items()}
    settle = gesture.hold(r, {"on": "feet", "parts": gesture.hanging(r) | raised})
    r.doing.append(f"hold its {'arms' if len(arms) > 1 else gesture.side_name(arms[0]) + ' arm'} overhead")
    for arm in arms:
        side, args = (
            gesture.side_name(arm),
            {"a": arm.end, "b": chest.name, "direction": "above", "stat": "min"},
        )
        fields = {"scale": 2 * arm.length, "start": settle, "pay": 1.0, "weight": 3}
        least = arm.root[2] - chest.home[2] + 0.55 * arm.length
        r.demand(f"{side}_up", f"Its {side} hand is overhead.", "offset", args=args, at_least=least, **fields)
    gesture.stand_through(r)
