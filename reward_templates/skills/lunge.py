from p2p.reward_templates.motions import gesture, stance
from p2p.reward_templates.motions.keyframes import lowered
from p2p.reward_templates.recipe import Recipe, rough
from p2p.reward_templates.skill import skill


@skill(
    "lunge, split stance",
    descriptions="""
    It steps, goes and moves one leg or foot far forward, out in front, with the front knee bent.
    The other, back leg and foot is extended far behind it, with the back knee lowered down near the floor.
    It lowers and sinks its hips down, bends its knees, and waits there.
    """
    + gesture.STANDING,
    examples=["hold a lunge", "hold a lunge with the right leg in front"],
    parameters=("side",),
    passed_on=["Robotis OP3"],
)
def lunge(r: Recipe) -> None:
    """Still, with one foot 0.6 of a leg's length ahead of the other, the torso upright below 0.88 H, and no
    knee down."""
    (front, back), body = gesture.two_legs(r, "left"), r.body
    r.require_standing()
    feet = {
        front.end: (round(0.45 * front.length, 2), None, None),
        back.end: (round(-0.6 * back.length, 2), None, None),
    }
    apart = {"on": "feet", "pitch": 0, "parts": feet | lowered(r.robot, 0.78)}
    settle = gesture.hold(r, {"on": "feet", "parts": lowered(r.robot, 0.92)}, apart)
    r.doing.append(f"hold a lunge with its {gesture.side_name(front)} leg in front")
    window = {"start": settle, "pay": 1.0}
    args = {"a": front.end, "b": back.end, "direction": "ahead", "stat": "min"}
    r.demand(
        "stride",
        "Its feet are {} apart.",
        "offset",
        args=args,
        at_least=rough(0.6 * front.length),
        unit="m",
        scale=front.length,
        weight=3,
        **window,
    )
    r.demand(
        "low",
        "Carries its torso at {}.",
        "height",
        at_most=rough(0.88 * body.height),
        unit="m",
        scale=0.4 * body.height,
        weight=2,
        **window,
    )
    r.demand(
        "level",
        "Its torso leans {}.",
        "tilt",
        args={"parts": body.chest},
        at_most=25.0,
        unit="°",
        scale=60.0,
        meets=["upright"],
        **window,
    )
    stance.only_on_feet(r, settle)
