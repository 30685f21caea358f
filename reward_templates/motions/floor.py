"""Getting down to the floor, and being judged there."""

import math
from collections.abc import Sequence

from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions.gesture import Pose, hold, side_name
from p2p.reward_templates.motions.keyframes import lowered, tuck_of
from p2p.reward_templates.recipe import Recipe, rough

DESCENDING = """
    It starts from standing, bends its knees, and lowers its body down onto the floor.
"""


def require_erect(r: Recipe, needs_arms: bool = False) -> None:
    r.require_biped()
    r.require(r.body.arms or not needs_arms, "has no arms")


def squatting(r: Recipe, share: float = 0.6) -> Pose:
    return {"on": "feet", "parts": lowered(r.robot, share)}


def sitting(r: Recipe, pitch: float) -> Pose:
    """With its legs out in front, leaning back by `-pitch` degrees."""
    hips, leg = r.body.part(r.body.hips), r.body.legs[0]
    back = (r.body.height - hips.home[2]) * math.sin(math.radians(-pitch))
    feet = {each.end: (round(back + 0.9 * leg.length, 2), None, None) for each in r.body.legs}
    return {"on": [hips.name, "feet"], "pitch": pitch, "parts": feet}


def onto_back(r: Recipe) -> list[Pose]:
    """The poses on the way there. None if it is down already."""
    return [] if r.lying else [squatting(r), {"pitch": -20, "joints": tuck_of(r.robot)}]


def onto_hands(r: Recipe) -> list[Pose]:
    require_erect(r, needs_arms=True)
    if r.lying:
        r.require(r.lying != "back", "is on its back by then: ask it to roll over first")
        return []
    hands = [arm.end for arm in r.body.arms]
    return [
        squatting(r, 0.7) | {"pitch": 40},
        {"on": ["feet", *hands], "pitch": 80, "joints": tuck_of(r.robot)},
    ]


def rest_on(r: Recipe, start: float, **parts: Sequence[str]) -> None:
    """Of each group, some part is on the floor. From here on it is no longer standing."""
    for name, group in parts.items():
        claim, args = f"Its {name.replace('_', ' ')}: on the floor.", {"parts": list(group)}
        r.demand(f"{name}_down", claim, "touching", args=args, at_least=0.8, start=start, pay=0.3)
    r.course.lying = r.lying or "floor"
    r.accept("in_place", "grounded", "no_falls")


def lie_on(r: Recipe, side: str | None) -> None:
    """On its "back", on its "front", or either way."""
    body = r.body
    r.require(r.robot.feet and "z" in r.robot.freedoms, "does not stand on a floor")
    turns_over = (r.lying, side) == ("back", "front") if body.erect else side == "back" != r.lying
    settle = hold(r, {}, {}, {})
    r.sketch, r.idle_passes = None, not turns_over  # falling into place is easily found, and hard to draw
    if turns_over:
        axis = "roll" if "roll" in r.robot.freedoms and not body.erect else "pitch"
        begun = -90 * body.erect
        # On its back, a tall body rolls about what was its vertical.
        way = (
            [{"yaw": -90, "pitch": 0, "roll": 90}, {"yaw": -180, "pitch": 90, "roll": 0}]
            if body.erect
            else [{axis: begun - 90}, {axis: begun - 180}]
        )
        r.sketched(
            lambda slower: [
                {"time": 0.3},
                {"time": 0.3 + 0.6 * slower, **way[0]},
                {"time": 0.3 + 1.2 * slower, **way[1]},
                {"time": settle, **way[1]},
            ]
        )
        r.ppo["log_std_init"] = round(math.log(0.74 * r.robot.actuators[0].high), 2)
    trunk = list(dict.fromkeys([body.chest, body.hips]))
    limit, fields = round(0.3 * body.height, 2), {"unit": "m", "start": settle, "weight": 2}
    if body.erect or side != "back":
        r.demand(
            "low",
            "Its chest is {} up.",
            "height",
            args={"part": body.chest, "stat": "max"},
            at_most=limit,
            scale=2 * body.height,
            pay=1.5,
            **fields,
        )
    if side:
        # A tall body's belly faces forward, and a long one's down.
        axis, sign = ("forward", 1) if body.erect else ("up", -1)
        bound = {"at_least": 55.0} if (side == "back") == (sign > 0) else {"at_most": -55.0}
        r.demand(
            "facing",
            f"Lies on its {side}.",
            "elevation",
            args={"axis": axis},
            scale=300.0,
            pay=3.0,
            start=settle,
            weight=3,
            **bound,
        )
        up, calm = sign * (1 if side == "back" else -1) / 90, 0.3 * body.speed
        r.term("facing", 3.0, lambda s: terms.elevation(s, axis) * up)
        r.term("still", 1.5, lambda s: terms.still(s, calm) * (terms.elevation(s, axis) * up).clamp(min=0))
    rest_on(r, settle, trunk=trunk)
    r.course.lying = side or r.lying or "floor"
    r.doing.append("lie still" + f" on its {side}" * bool(side))


def on_hands_and_feet(r: Recipe, share: float) -> Pose:
    """Straight and face down, with the shoulders at that share of the arms' length above the floor."""
    arm = r.body.arms[0]
    pitch = math.degrees(math.acos(min(share * arm.length / arm.root[2], 1)))
    ahead = round(arm.root[2] - r.body.height - 0.1 * arm.length, 2)
    hand = {arm.end: (ahead, round(arm.root[1] + 0.2 * arm.length, 2), 0.04)}
    return {"pitch": round(pitch), "parts": hand, "mirror": True}


def keep_plank(r: Recipe, start: float) -> None:
    body, window = r.body, {"start": start, "pay": 0.7}
    r.demand(
        "facing",
        "Faces the floor.",
        "elevation",
        args={"axis": "forward"},
        at_most=-50.0,
        scale=150.0,
        weight=2,
        **window,
    )
    standing = body.part(body.chest).home[2]
    for leg in body.legs:
        side, args = side_name(leg), {"a": body.chest, "b": leg.end, "stat": "min"}
        r.demand(
            f"{side}_straight",
            f"Is stretched out to its {side} foot.",
            "distance",
            args=args,
            at_least=rough(0.88 * standing),
            scale=standing,
            **window,
        )
    trunk = [
        *dict.fromkeys([body.chest, body.hips, *r.robot.roles.get("head", ())]),
        *(leg.upper for leg in body.legs),
    ]
    claim, clear = "Its trunk and knees are off the floor.", {"parts": trunk, "gap": 0.02}
    r.demand("lifted", claim, "held_clear", args=clear, at_least=0.98, weight=3, **window)
    rest_on(
        r, start, feet=r.robot.feet, **{f"{side_name(arm)}_arm": [arm.end, arm.lower] for arm in body.arms}
    )
    r.accept("straight")
    r.fails(lambda s: s.touched(*trunk[:2]))
