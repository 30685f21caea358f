from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions import gesture, stance
from p2p.reward_templates.recipe import Recipe, rough
from p2p.reward_templates.skill import skill


@skill(
    "(front) kick, leg raise/swing",
    descriptions="""
    It lifts, swings and extends one leg and foot out forward in front, up high, fast and straight.
    It brings it back, and puts it down on the floor again.
    It stands and balances on the other leg, and shifts its weight onto it.
    """,
    examples=["kick with the right leg", "kick 3 times"],
    parameters=(*gesture.COUNTED, "side"),
    passed_on=["Robotis OP3"],
)
def kick(r: Recipe) -> None:
    """One foot, the right unless stated, swings 0.45 of a leg's length ahead of the hips and back."""
    (leg, other), body = gesture.two_legs(r, "right"), r.body
    r.require_standing()
    out = {"on": other.end, "parts": gesture.reach(leg, 0.75, 0.05, -0.55)}
    start = gesture.repeat(
        r,
        "kicks",
        [{"on": "feet"}],
        out,
        3.5,
        "ahead",
        (0, 0.65 * leg.length),
        usual=1,
        a=leg.end,
        b=body.hips,
    )
    r.doing[-1] += f", with its {gesture.side_name(leg)} leg"
    claim, args = "Lifts that foot {}.", {"parts": leg.end, "stat": "max"}
    r.demand(
        "lifted",
        claim,
        "clearance",
        "lift",
        args=args,
        at_least=rough(0.25 * leg.length),
        unit="m",
        start=start,
    )
    _, period, count = r.rhythm
    high, foot = 0.4 * leg.length, leg.end
    r.term(
        "lift",
        4.0,
        lambda s: terms.cycle(s.stage_time - start, period, count) * (s.clearance(foot) / high).clamp(max=1),
    )
    stance.only_on_feet(r, start)
    stance.stay_in_place(r, weight=0.3)
