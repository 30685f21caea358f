import math

from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions import gait, locomotion, stance
from p2p.reward_templates.motions.keyframes import hops
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "hop, bounce, pronk, pogo, bunny/kangaroo hop, jump/hop/bounce up and down",
    descriptions=locomotion.DESCRIPTIONS
    + """
    It bends its knees and legs, and crouches to load them.
    It bounds and pushes off the floor with its legs and feet together, and jumps up like a kangaroo, a rabbit
    or a pogo stick.
    Its pairs or sets of legs and feet all leave the floor together in each stride, so that it is airborne in
    a flight.
    It comes down and lands on its feet and legs together, farther along, and goes again in another hop.
    Never walk, run, or slide, drag or shuffle a foot.
    """,
    examples=["hop forward", "hop in place", "hop forward on one foot"],
    parameters=(*locomotion.PARAMETERS, "high", "height", "up", "aloft", "count"),
    group="travel",
    absorbs=locomotion.ABSORBS,
    redirect=lambda options: "jump" if "count" in options else None,
    passed_on=["Hopper-v5", "Walker2d-v5"],
)
def hop(r: Recipe) -> None:
    """0.7 flights a second of 0.02 H, or 0.12 H if high. In place, or at 0.15 V or more."""
    gait.require_legs(r, "hop", least=1)
    body, going = r.body, locomotion.Travel(0, 0, {"start": stance.SETTLE})
    if r.has("in_place") or not r.has(*locomotion.PARAMETERS):
        r.require_standing()
        r.lasts(4.0 if r.brief else 10.0)
        r.doing.append("hop in place")
        r.accept("steadily", "endless")
        stance.stay_in_place(r, weight=0.3)
    else:
        going = locomotion.travel(r, "hop", 0.15, 0.35)
    height = r.take("height", (0.12 if r.take("high") else 0.02) * body.height)
    fields = {"unit": "m", "axis": "height", "usual": height, "start": going.window.get("start", 0.0)}
    highest = r.demand("height", "Its highest hop clears {}.", "jump_height", "flight", **fields)
    height = 0.8 * highest.least if highest.least else min(height, 0.3 * (highest.most or math.inf))
    r.require(0.005 <= height <= body.height, f"can be asked to hop 0.005 to {body.height:.2f} m high")
    r.accept("up", "aloft")
    r.doing[-1] += f", {height:.2f} m or more off the floor"
    lift = r.param("hop_height", min(2 * height + 0.04 * body.height, 0.7 * (highest.most or math.inf)))
    r.term(
        "flight",
        0.7,
        lambda s: (
            terms.toward(s.clearance("whole_body"), lift)
            if highest.most
            else (s.clearance("whole_body") / lift).clamp(0, 1)
        ),
    )
    # Flight alone gives a standing robot no slope toward its first hop. A rhythm does.
    takeoff = math.sqrt(2 * 9.81 * lift)
    period = r.param("hop_period", 2 * takeoff / 9.81 + 0.8 * body.beat)
    r.observe("hop_clock", lambda s: terms.clock(s, period))
    r.term("bounce", 1.0, lambda s: (s.com_vel[:, 2] / takeoff).clamp(-1, 1) * terms.clock(s, period)[:, 0])
    # The sketch is upright, and goes on for ever along the first heading.
    if r.alone and r.steady and not going.left and (body.erect or not r.support):
        unneeded = dict.fromkeys(("flight", "bounce", "poised", "support", "tall"))
        support = r.support or r.robot.feet
        r.sketched(
            lambda longer: hops(body, support, longer * 2 * takeoff / 9.81, going.forward),
            unneeded,
            planned=False,
        )
    window = going.window or {"start": 0.0, "end": 1.0}
    count = math.ceil((window.get("end", r.seconds) - window["start"]) * 0.7)
    claim = f"Leaves the floor again and again, by {height:.2f} m or more."
    r.demand(
        "hops",
        claim,
        "jumps",
        "flight",
        "bounce",
        args={"min_height": height},
        at_least=count,
        weight=2,
        **going.window,
    )
    locomotion.keep_up(r, going)
