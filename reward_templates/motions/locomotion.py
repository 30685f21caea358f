"""Travelling: at a pace, for a distance or to a place."""

import math
from dataclasses import dataclass

from p2p.reward_templates.directions import DIRECTIONS
from p2p.reward_templates.inline import StagedState, Tensor, terms
from p2p.reward_templates.motions.stance import SETTLE, keep_stance
from p2p.reward_templates.recipe import TOLERANCE, Recipe, rough

PARAMETERS = ("direction", "pace", "speed", "speed_bound", "until_speed", "distance", "least_distance", "to")
ABSORBS = ("move", "balance")
DESCRIPTIONS = """
    It moves along the floor, and covers ground to make progress.
    It faces the same way with its chest and head, and holds its heading and a straight course.
    It gets going from a standing start, and accelerates up to its speed.
    It reaches the target, and arrives there.
    Never stall, pause, stop, stand still, slow down or reverse.
    Never stumble, trip, pitch forward or collapse, or tip onto its back or side.
"""


@dataclass(frozen=True)
class Travel:
    forward: float
    left: float
    """The velocity aimed at, in m/s."""
    window: dict[str, float]
    """When it is under way. Empty if that is too brief to judge a gait by."""


def travel(r: Recipe, verb: str, least: float, aim: float, most: float | None = None) -> Travel:
    """The speeds are shares of the body's natural one: the least that counts, the aim, and the most."""
    r.require(r.robot.freedoms, "has a fixed base, so it cannot travel")
    r.require_standing()
    r.accept("steadily", "endless")
    direction, place, distance = r.take("direction"), r.take("to"), r.take("distance")
    r.require(
        "y" in r.robot.freedoms or direction not in ("left", "right"),
        f"moves in a plane, so it cannot go {direction}",
    )
    free = "yaw" in r.robot.freedoms
    r.require(
        not (place and free and direction not in (None, "forward")),
        f"cannot be held to going {direction} on its way to a place",
    )
    r.require(not (place and distance), "can go a distance or to a place, but not both in one step")
    r.require(
        not ((place or distance) and "turn" in r.groups), "cannot turn on its way to a place or a distance"
    )
    slowest, aim, most = _speeds(r, least, aim, most)
    direction, own = direction or "forward", r.course.turned or "turn" in r.groups
    if distance and r.asked_seconds:  # "5 m in 4 s"
        aim, most = max(aim, 1.3 * distance / max(r.asked_seconds - 1, 0.3)), None
        r.require(aim <= 4 * r.body.speed, f"cannot cover {distance:g} m in {r.asked_seconds:g} s")
    length = r.course.reach + math.hypot(*place) if place else distance
    slowest, most = r.step.bounds.get("speed", (slowest, most))
    # The gait is judged for as long as even the fastest allowed is still under way.
    way = (
        (math.hypot(*place) if r.first else r.course.reach / 3 if place == (0, 0) else 0)
        if place
        else distance
    )
    window = {"start": min(SETTLE, 0.3 * way / aim), "end": 0.8 * way / aim} if length else {"start": SETTLE}
    window = window if window.get("end", math.inf) - window["start"] >= 1 else {}
    if place:
        r.lasts(math.ceil(1.5 * length / aim + 5))
        # In a whole episode it would mostly practise standing, and learn to stop short.
        r.training_seconds = min(math.ceil(length / aim + 2), r.seconds)
        aim = _go_to(r, verb, place, aim)
    elif until := r.take("until_speed"):
        aim, window = _speed_up(r, verb, direction, own, until), {}
    else:
        aim = _advance(r, verb, direction, own, (slowest, aim, most), distance, window)
    r.course.reach = math.hypot(*place) if place else r.course.reach + (distance or aim * r.seconds)
    if own or place:
        r.observe("own_frame", lambda s: terms.own_frame(s))
    if not place:
        _keep_heading(r, direction, aim)
    speed, angle = aim * (not place or r.body.tippiness > 0), DIRECTIONS[direction]
    return Travel(round(speed * math.cos(angle), 3), round(speed * math.sin(angle), 3), window)


def _speeds(
    r: Recipe, least: float, aim: float, most: float | None
) -> tuple[float | None, float, float | None]:
    """In m/s."""
    natural = r.body.speed
    if (speed := r.take("speed")) is not None:
        r.require(speed >= 0.01, "cannot be judged below 0.01 m/s: ask it to stand still")
        r.require(
            speed <= 4 * natural, f"cannot reach {speed:.3g} m/s: its size allows about {4 * natural:.1f} m/s"
        )
        r.take("pace")  # the reading says that the number replaced it
        return {
            None: (speed * (1 - TOLERANCE), speed, speed * (1 + TOLERANCE)),
            "least": (speed, 1.25 * speed, None),
            "most": (min(least * natural, speed / 2), min(aim * natural, 0.75 * speed), speed),
        }[r.take("speed_bound")]
    match r.take("pace"):
        case "slow":
            least, aim, most = 0.4 * aim, 0.6 * aim, 0.8 * aim
        case "moderate":
            least, most = 0.65 * aim, 1.5 * aim
        case "fast" | "flat out" if most:
            least, aim = 1.2 * aim, 1.6 * aim
        case "fast":
            least, aim = 1.25 * aim, 1.6 * aim
        case "flat out":
            least, aim = 1.5 * aim, 3 * aim
    return rough(least * natural), aim * natural, most and rough(most * natural)


def _advance(
    r: Recipe,
    verb: str,
    direction: str,
    own: bool,
    speeds: tuple[float | None, float, float | None],
    distance: float | None,
    window: dict[str, float],
) -> float:
    least, aim, most = speeds
    args, pace = {"direction": direction, "own_heading": own}, ""
    if window:
        fields = {"unit": "m/s", "axis": "speed", "args": args, "weight": 3, **window}
        bounds = r.demand(
            "speed", f"Travels {direction} at {{}}.", "speed", "speed", at_least=least, at_most=most, **fields
        )
        bounds = bounds._replace(moved="speed" in r.step.bounds)
        aim, pace = bounds.aim(aim), f" at {bounds}"
    target, weight = r.param("target_speed", aim), 1.0 - 0.2 * r.body.tippiness
    r.require(target, "cannot travel at 0 m/s: ask it to stand still")
    if distance:
        _cover(r, direction, own, distance, target)
        r.doing.append(f"{verb} {distance:g} m {direction}{pace}")
        return aim
    r.lasts((4.0 if r.brief else 10.0) if r.robot.feet else 20.0)
    r.pays_at_once()
    r.doing.append(f"{verb} {direction}{pace}")
    if most:
        r.term("speed", weight, lambda s: terms.toward(terms.speed(s, direction, own), target))
    else:
        r.term("speed", weight, lambda s: (terms.speed(s, direction, own) / target).clamp(-1, 1))
    slowest = args | {"over": 2.0 if r.robot.feet else 5.0}
    r.demand(
        "keeps_going",
        "Never stalls.",
        "slowest_speed",
        "speed",
        args=slowest,
        at_least=(least or aim / 2) / 2,
        **window,
    )
    return aim


def _cover(r: Recipe, direction: str, own: bool, distance: float, speed: float) -> None:
    slack = _slack(r, distance)
    r.require(distance > slack, f"is judged on distances over {slack:g} m only")
    least, most = (
        (distance, distance + 2 * slack) if r.take("least_distance") else (distance - slack, distance + slack)
    )
    fields = {
        "unit": "m",
        "axis": "length",
        "args": {"direction": direction, "own_heading": own},
        "scale": distance,
    }
    bounds = r.demand(
        "distance",
        f"Ends {{}} {direction}.",
        "travel",
        "speed",
        "arrived",
        at_least=least,
        at_most=most,
        weight=3,
        **fields,
    )
    goal = r.param("target_distance", bounds.aim((least + most) / 2))
    r.lasts(math.ceil(1.2 * goal / speed + 3))
    r.steady = False

    def to_go(s: StagedState) -> Tensor:
        return goal - terms.travelled(s, s.stage_mem, direction, own)

    def lag(s: StagedState) -> Tensor:
        return terms.speed(s, direction, own) / speed - (to_go(s) / speed / terms.BRAKING_SECONDS).clamp(
            -1, 1
        )

    r.term("speed", 1.0, lambda s: (1 - lag(s).abs()).clamp(min=-1))
    r.term("arrived", 1.5, lambda s: terms.near(to_go(s), 0, slack))
    r.observe("to_go", lambda s: (to_go(s) / speed).tanh())
    there = bounds.least or goal - slack
    r.until(
        lambda s: terms.best(s.stage_mem, "far", goal - to_go(s)) >= there,
        "travel",
        1.0,
        args=fields["args"],
        at_least=there,
    )
    _stop(r)


def _slack(r: Recipe, distance: float) -> float:
    return rough(max(0.1 * distance, 0.15 * r.robot.size))


def _stop(r: Recipe) -> None:
    r.accept("still")
    if r.last:
        fields = {"unit": "m", "start": -1.0, "scale": r.robot.size}
        r.demand(
            "stops",
            "Stops: it moves {} in the last second.",
            "drift",
            "arrived",
            at_most=rough(0.15 * r.robot.size),
            **fields,
        )


def _go_to(r: Recipe, verb: str, place: tuple[float, float], aim: float) -> float:
    """`place` counts from where the episode starts."""
    r.require("y" in r.robot.freedoms or not place[1], "moves in a plane, so it cannot go aside")
    r.require(math.hypot(*place) or r.course.reach, "is at its start already: say where to go first")
    x, y = (round(home + offset, 3) for home, offset in zip(r.robot.parts[0].home, place, strict=False))
    where = f"x = {place[0]:g} m, y = {place[1]:g} m" if any(place) else "where it started"
    fields = {
        "unit": "m",
        "axis": "gap",
        "args": {"x": x, "y": y, "stat": "max"},
        "scale": max(r.course.reach, math.hypot(*place)),
    }
    claim = f"Ends {{}} from {where}." if not any(place) else "Ends {} from its target."
    near = r.demand(
        "arrives",
        claim,
        "distance_to",
        "speed",
        "arrived",
        at_most=rough(0.35 * r.robot.size),
        start=-0.5,
        weight=3,
        **fields,
    )
    target, width = r.param("target_speed", aim), r.param("arrival_width", near.most or r.robot.size)
    r.doing.append(f"{verb} to {where}, within {width:g} m")
    r.steady = False
    away = 0.0 if any(place) else r.course.reach / 2

    def gap(s: StagedState) -> Tensor:
        return terms.way_to(s, x, y).norm(dim=1)

    def earned(s: StagedState) -> Tensor:
        """Being back pays only as much as it has been away, or it would never leave."""
        return (terms.best(s.stage_mem, "away", gap(s)) / away).clamp(max=1)

    r.term(
        "speed", 1.0, lambda s: terms.approach(s, terms.way_to(s, x, y), target) * (earned(s) if away else 1)
    )
    r.term("arrived", 1.5, lambda s: terms.near(gap(s), 0, width) * (earned(s) if away else 1))
    r.observe(
        "way",
        lambda s: terms.way_to(s, x, y) / terms.way_to(s, x, y).norm(dim=1, keepdim=True).clamp(min=target),
    )
    r.until(
        lambda s: terms.way_to(s, x, y).norm(dim=1) <= width,
        "distance_to",
        args=fields["args"],
        at_most=float(width),
        hold=1.0,
    )
    r.accept("straight")
    r.course.turned |= "yaw" in r.robot.freedoms
    _stop(r)
    return aim


def _speed_up(r: Recipe, verb: str, direction: str, own: bool, speed: float) -> float:
    r.require(0.01 <= speed <= 4 * r.body.speed, f"can be asked for 0.01 to {4 * r.body.speed:.1f} m/s")
    r.lasts(6.0)
    r.steady, target = False, r.param("target_speed", 1.25 * speed)
    r.doing.append(f"{verb} {direction} until it does {speed:g} m/s")
    r.term("speed", 1.0, lambda s: (terms.speed(s, direction, own) / target).clamp(-1, 1))
    args = {"direction": direction, "own_heading": own}
    r.demand(
        "speed", "Reaches {}.", "speed", "speed", args=args, at_least=speed, unit="m/s", start=-0.5, weight=3
    )
    r.until(lambda s: terms.speed(s, direction, own) >= speed, "speed", args=args, at_least=speed, hold=0.5)
    return 1.25 * speed


def _keep_heading(r: Recipe, direction: str, aim: float) -> None:
    if "turn" in r.groups:
        return
    strict = any([r.take("straight"), r.take("no_turning")])
    if "yaw" not in r.robot.freedoms:
        return
    claim = "Keeps to a straight course."
    if r.course.turned:
        limit = (20.0 if strict else 30.0) / 360
        r.observe("veered", lambda s: terms.turned(s, s.stage_mem))
        r.term("heading", 0.3, lambda s: terms.near(terms.turned(s, s.stage_mem), 0, 0.3))
        r.demand(
            "heading",
            claim,
            "turns",
            "heading",
            args={"axis": "yaw"},
            at_least=-limit,
            at_most=limit,
            scale=5 * limit,
        )
    elif r.robot.feet:
        fields = {"unit": "°", "axis": "veer", "scale": 90.0, "meets": ["straight"]}
        claim = "Keeps facing the same way, off by {} on average."
        off = r.demand(
            "heading", claim, "heading_error", "heading", at_most=12.0 if strict else 30.0, **fields
        )
        width = r.param("heading_width", min(0.3, (off.most or 30) / 40))
        r.term("heading", 0.3, lambda s: terms.near(s.yaw, 0, width))
        if r.robot.agent:  # most of Isaac Lab's tasks observe only in the robot's own frame
            r.observe("heading", lambda s: s.yaw)
    elif strict:  # without legs, its heading swings with every stroke, so it is held to its course instead
        across, limit = "forward" if direction in ("left", "right") else "left", 0.2 * aim
        r.term("heading", 0.3, lambda s: terms.near(terms.speed(s, across), 0, aim))
        r.demand(
            "heading",
            claim,
            "speed",
            "heading",
            args={"direction": across},
            at_least=-limit,
            at_most=limit,
            scale=5 * limit,
        )


def keep_up(r: Recipe, going: Travel) -> None:
    keep_stance(r, (going.forward, going.left))
