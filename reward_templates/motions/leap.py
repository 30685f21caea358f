"""Leaving the floor a few times, and then landing steadily."""

import math

from p2p.reward_templates.directions import FLIPS
from p2p.reward_templates.inline import StagedState, Tensor, terms
from p2p.reward_templates.motions.keyframes import leaps
from p2p.reward_templates.motions.stance import end_standing, settled, stay_in_place
from p2p.reward_templates.recipe import Recipe

MAX_COUNT = 5
SLOT = 1.5
"""The seconds that each leap has."""
TAKING_OFF = """
    It starts upright from a standing position, at rest on its feet on the floor.
    It crouches down low first, and bends its knees, hips and leg joints to load them and build up force.
    It pushes hard and fast off the floor with its legs and feet, and extends them with force to launch up.
    It jumps straight up, vertically, and takes off high into the air.
    It jumps and takes off from its feet on the floor.
    Its legs and feet all leave and clear the floor together, and it is airborne in a flight.
"""
LANDING = """
    It comes back down, touches down and lands upright on its feet and legs on the floor, right side up.
    It bends its knees and legs to absorb the landing, and cushions the impact.
    It lands, recovers its balance, and settles to stand up still on its feet.
    Never stumble, trip, crash or collapse on landing, or land on its back, side or head.
"""


def begin(r: Recipe, verb: str) -> int:
    """Returns the count."""
    r.require("z" in r.robot.freedoms and r.robot.feet, f"has no legs to {verb} with")
    r.require_standing()
    r.require(not r.asked_seconds, f"cannot {verb} for a set time: give a count alone")
    r.require(not r.support, f'cannot be taught to {verb} on some of its legs, but it can "hop"')
    r.require(r.has("count") or not r.has("plural", "endless"), f'needs a count, as in "{verb} twice"')
    r.accept("plural", "endless", "up", "aloft")
    count = r.take("count", 1)
    r.require(count in range(1, MAX_COUNT + 1), f"can be asked for 1 to {MAX_COUNT} in a row, not {count:g}")
    r.steady = False
    return int(count)


def turn_over(r: Recipe, direction: str, count: int, weight: float) -> None:
    """So many whole turns, in the air or on the floor."""
    axis, sign = FLIPS[direction]
    bounds = {"at_least": sign * count - 0.1, "at_most": sign * count + 0.1, "scale": count, "weight": weight}
    claim = f"Turns {count * 360}° {direction} in all."
    r.demand("rotation", claim, "turns", "rotation", args={"axis": axis}, **bounds)
    r.ppo["log_std_init"] = round(math.log(0.74 * r.robot.actuators[0].high), 2)
    r.ppo["gamma"] = round(1 - r.robot.dt / 2.5, 3)


def land(r: Recipe, count: int) -> None:
    r.seconds, r.training_seconds = count * SLOT + 3.5, count * SLOT + 1.5
    end_standing(r)


def jump_up(r: Recipe, count: int, height: float, far: float = 0.0, turn: float = 0.0) -> None:
    """So many times, at least `height` m high. Its sketch flies `far` m forward, and turns `turn` degrees."""
    standing, upright, rest = r.body.height, dict(r.course.angles), settled(r)
    fields = {"unit": "m", "axis": "height", "weight": 4}
    bounds = r.demand(
        "height",
        "Jumps {} clear of the floor.",
        "jump_height",
        "rise",
        "flight",
        "height",
        at_least=height,
        **fields,
    )
    height = bounds.least or 0.5 * (bounds.most or height)
    r.require(0.01 <= height <= 2 * standing, f"can be asked to jump 0.01 to {2 * standing:.1f} m high")
    fields = {"args": {"min_height": 0.75 * height}, "axis": "count"}
    counted = r.demand(
        "count", "Jumps: {}.", "jumps", "height", "rebound", at_least=count, at_most=count, **fields
    )
    count = min(max(round(counted.least or counted.most or 1), 1), MAX_COUNT)
    r.doing.append(
        f"jump {bounds if bounds.most else f'{height:.2f} m'} high" + f" {count} times" * (count > 1)
    )
    # Tiptoes alone lift the root by a sixth of its height, and the reward must not level off near the bar.
    aim, end = (
        r.param("jump_height", min(1.5 * height + 0.2 * standing, bounds.most or math.inf)),
        count * SLOT,
    )

    def phase(s: StagedState) -> Tensor:
        return s.stage_time.clamp(max=end - 0.01) % SLOT

    def rising(s: StagedState) -> Tensor:
        return (phase(s) >= 0.5) & (phase(s) < 1.2)

    def leapt(s: StagedState) -> Tensor:
        """Staying up pays only as much as the jumps were high, or standing still would be the safest way to
        earn."""
        return terms.leaps(s, s.stage_mem, aim, s.stage_time, SLOT, count).mean(1)

    def clear(s: StagedState) -> Tensor:
        return (s.clearance("whole_body") / (0.7 * aim)).clamp(0, 1)

    r.term(
        "wind_up",
        2.0,
        lambda s: (
            (phase(s) < 0.5) * terms.upright(s, 0.6) * terms.toward(1 - terms.height(s), 0.25).clamp(min=0)
        ),
    )
    r.term(
        "rise",
        4.0,
        lambda s: (
            rising(s)
            * terms.upright(s, 0.6)
            * ((s.height() - 0.7 * standing) / (0.3 * standing + aim)).clamp(0, 1)
        ),
    )
    r.term("height", 1.0, leapt)
    # Legs that spread can raise the root a long way by stretching. Once they do jump, they bounce on.
    spread = min(r.body.stance(1), 1)
    r.term("flight", 5.0 * spread, lambda s: rising(s) * terms.upright(s) * clear(s))
    r.term("rebound", -3.0 * spread, lambda s: ~rising(s) * clear(s))
    r.term(
        "upright", 0.5 + 1.5 * spread, lambda s: leapt(s) * terms.upright(s) * terms.height(s).clamp(max=1)
    )
    r.term("settle", 1.0 + spread, lambda s: leapt(s) * (s.stage_time >= end) * rest(s))
    if bounds.most:
        r.term("too_high", -5.0, lambda s: (s.clearance("whole_body") / aim - 0.8).clamp(0, 1))
    r.observe("leaps", lambda s: terms.leaps(s, s.stage_mem, aim, s.stage_time, SLOT, count))
    r.observe("jump_phase", phase)
    r.observe("rising", rising)
    r.fails(lambda s: terms.fallen(s, tilt=0.8, low=0.45))
    r.ppo["gamma"] = round(1 - r.robot.dt / 1.3, 3)
    flight = math.sqrt(8 * min(2 * height, 0.9 * (bounds.most or math.inf)) / 9.81)
    r.sketched(
        lambda longer: leaps(r.body, upright, count, longer * flight, "yaw" if turn else "pitch", turn, far),
        dict.fromkeys(("wind_up", "rise", "flight", "rebound"))
        | {
            "height": lambda s: terms.toward(terms.jumps(s, s.stage_mem, 1.1 * height), count),
            "upright": lambda s: terms.upright(s),
            "settle": lambda s: (s.stage_time >= end) * rest(s),
        },
    )
    r.demand("stays_up", "Never falls.", "upright", "upright", args={"min_height": 0.4}, at_least=1.0)
    if not far:
        stay_in_place(r, weight=0.3, asked=r.has("in_place"))
    land(r, count)
