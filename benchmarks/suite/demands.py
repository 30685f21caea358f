"""What several sentences ask for alike."""

import math

import numpy as np

from p2p.benchmarks.suite.check import Demand
from p2p.benchmarks.suite.motion import CLEAR, TOUCH, Motion, crossings, percent, wrapped

RUN_UP = 2.0
"""Seconds to get going, which no pace counts."""
FORWARD, BACKWARD, RIGHT = 0.0, 180.0, -90.0


def about(value: float) -> tuple[float, float]:
    """A stated figure allows a fifth either way."""
    return 0.8 * value, 1.2 * value


def stays_up(m: Motion) -> list[Demand]:
    """It never falls. A stumble that brushes the floor is no fall."""
    return [
        Demand("the torso's greatest tilt", m.tilt.max(), "°", most=75),
        Demand("the torso's least height", m.height.min(), "m", least=0.4 * m.standing),
        Demand("the time with the body on the floor", percent(m.gap(*m.trunk) < TOUCH), "%", most=3),
    ]


def stands(m: Motion) -> list[Demand]:
    """Upright and on its feet. A robot that rests low on bent legs still stands."""
    return [
        Demand("the torso's tilt when it should stand", m.tilt.max(), "°", most=40),
        Demand("the torso's height when it should stand", m.height.mean(), "m", least=0.65 * m.standing),
        Demand("the time on its feet when it should stand", percent(m.gap(*m.feet) < CLEAR), "%", least=80),
        Demand("the body's gap to the floor when it should stand", m.gap(*m.trunk).min(), "m", least=TOUCH),
    ]


def still(m: Motion, within: float = 0.08) -> list[Demand]:
    """By how far parts move, not how fast: a viewer does not mind a tremor."""
    places = np.array([m.places[name] for name in m.body])
    moved = np.linalg.norm(places - places.mean(1, keepdims=True), axis=2).max()
    return [Demand("the furthest that a part moved when it should be still", moved, "m", most=within)]


def stops(m: Motion) -> list[Demand]:
    return [*stays_up(m), *stands(m.last(1)), *still(m.last(1))]


def keeps_pace(
    m: Motion, what: str, values: np.ndarray, unit: str, least: float, most: float = math.inf, lull: float = 2
) -> list[Demand]:
    """`values` grows at a mean rate in this range, and does not stall for `lull` seconds."""
    return [
        Demand(what, m.rate(values), unit, least, most),
        Demand(f"{what} over its slowest {lull:g} s", m.rates(values, lull).min(), unit, least=least / 3),
    ]


def travels(m: Motion, towards: float, least: float, most: float = math.inf, lull: float = 2) -> list[Demand]:
    """`towards` is in degrees to the left of +x, and the speeds are in m/s."""
    angle = math.radians(towards)
    along, across = (m.path @ [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]).T
    off_course = abs(math.degrees(math.atan2(m.rate(across), abs(m.rate(along)))))
    return [
        *keeps_pace(m, "the speed in the direction asked", along, "m/s", least, most, lull),
        Demand("the angle of its path to the direction asked", off_course, "°", most=30),
    ]


def faces(m: Motion, towards: float, within: float = 45) -> list[Demand]:
    off = np.abs(wrapped(m.heading - towards)).mean()
    return [Demand("the heading's mean error", off, "°", most=within)]


def grounded(m: Motion, most: float) -> list[Demand]:
    return [Demand("the time in the air", percent(m.gap() > CLEAR), "%", most=most)]


def strides(m: Motion) -> list[Demand]:
    """A biped's feet pass each other, which they do not in a skip, a shuffle or a hop."""
    first, second = (m.places[foot] for foot in m.feet)
    passes = crossings((first - second)[:, 0], -0.03, 0.03)
    return [Demand("the rate at which the feet pass each other", passes / m.seconds, "a second", least=0.5)]


def step_rates(m: Motion) -> list[float]:
    """How many times a second each foot leaves the floor and lands again."""
    return [crossings(m.gaps[foot], TOUCH, CLEAR) / 2 / m.seconds for foot in m.feet]


def walks(m: Motion) -> list[Demand]:
    if len(m.feet) == 2:
        return [*strides(m), *grounded(m, 10)]
    stepping = sum(crossings(m.gaps[foot], TOUCH, CLEAR) >= m.seconds / 2 for foot in m.feet)
    return [Demand("the number of feet that step", stepping, least=len(m.feet) - 1), *grounded(m, 20)]


def hops(m: Motion) -> list[Demand]:
    count = sum(height > CLEAR for height in m.flights())
    return [Demand("the rate of hops", count / m.seconds, "a second", least=0.5)]


def on_one_foot(m: Motion) -> list[Demand]:
    """The same foot stays up throughout."""
    down = min(percent(m.gaps[foot] < CLEAR) for foot in m.feet)
    return [Demand("the time with the raised foot down", down, "%", most=2)]


def balanced(m: Motion) -> list[Demand]:
    """Each pole's hinge is on the pole below, so their angles add up."""
    lean = np.abs(wrapped(m.hinges.cumsum(1))).max()
    return [Demand("the greatest lean of a pole", lean, "°", most=30)]


def flips(m: Motion, turns: int) -> list[Demand]:
    """Whole turns in the air, each landed. Front flips are positive."""
    count, turned = abs(turns), np.sign(turns) * (m.pitch[-1] - m.pitch[0]) / 360
    propped = m.dt * np.sum((m.tilt > 150) & (m.gap() < TOUCH))
    over = np.flatnonzero(m.tilt > 135)
    landing = m[over[0] : over[-1] + m.frames(1)] if len(over) else m
    return [
        Demand("the rotation in the direction asked", turned, "turns", count - 0.2, count + 0.2),
        Demand("the number of times that it went over", crossings(m.tilt, 90, 135) / 2, "", count, count),
        Demand("the time on the floor while upside down", propped, "s", most=0),
        Demand("the body's least gap to the floor on landing", landing.gap(*m.trunk).min(), "m", least=0),
    ]
