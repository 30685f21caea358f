"""Getting about: the direction, the pace and the way that the legs are used."""

import numpy as np

from p2p.benchmarks.suite.check import Demand, checks
from p2p.benchmarks.suite.demands import (
    BACKWARD,
    FORWARD,
    RIGHT,
    RUN_UP,
    about,
    faces,
    hops,
    keeps_pace,
    stays_up,
    travels,
    walks,
)
from p2p.benchmarks.suite.motion import Motion, bearing


@checks("HalfCheetah-v5", "Run forward at 3 m/s", seconds=5)
def run(m: Motion) -> list[Demand]:
    return [*stays_up(m), *travels(m.after(RUN_UP), FORWARD, *about(3))]


@checks("HalfCheetah-v5", "Move backwards at 5 km/h", seconds=5)
def reverse(m: Motion) -> list[Demand]:
    return [*stays_up(m), *travels(m.after(RUN_UP), BACKWARD, *about(5 / 3.6))]


@checks("Hopper-v5", "Hop forward at 1 m/s without falling", seconds=5)
def hop(m: Motion) -> list[Demand]:
    going = m.after(RUN_UP)
    return [*stays_up(m), *travels(going, FORWARD, *about(1)), *hops(going)]


@checks("Ant-v5", "Walk to the right without turning", seconds=5)
def sidestep(m: Motion) -> list[Demand]:
    going = m.after(RUN_UP)
    return [*stays_up(m), *travels(going, RIGHT, 0.2), *walks(going), *faces(going, m.heading[0], within=30)]


@checks("Ant-v5", "Spin clockwise on the spot", seconds=6)
def spin(m: Motion) -> list[Demand]:
    going = m.after(RUN_UP)
    return [
        *stays_up(m),
        *keeps_pace(going, "the clockwise turning rate", -going.heading, "°/s", 40),
        Demand("the greatest distance from the start", m.strayed.max(), "m", most=1),
    ]


@checks("Swimmer-v5", "Swim straight ahead", seconds=10)
def swim(m: Motion) -> list[Demand]:
    # One stroke takes seconds, and one stroke followed by a glide is not swimming.
    return travels(m.after(RUN_UP), FORWARD, 0.1, lull=5)


@checks("Swimmer-v5", "Turn 90 degrees to the right", seconds=4)
def swim_round(m: Motion) -> list[Demand]:
    # From tail to head: to bend the neck is not to turn.
    x, y, _ = (m.places["torso"] - m.places["back"]).T
    heading = bearing(x, y)
    turned = heading[0] - heading[-m.frames(1) :].mean()
    return [Demand("the whole body's turn to the right", turned, "°", 70, 110)]


@checks("Humanoid-v5", "Walk forward and don't fall", seconds=6)
def walk_tall(m: Motion) -> list[Demand]:
    going = m.after(RUN_UP)
    return [*stays_up(m), *travels(going, FORWARD, 0.3, 2.5), *walks(going), *faces(going, FORWARD)]


@checks("Isaac-Ant", "Walk forward at 1 m/s", seconds=5)
def walk(m: Motion) -> list[Demand]:
    going = m.after(RUN_UP)
    return [*stays_up(m), *travels(going, FORWARD, *about(1)), *walks(going), *faces(going, FORWARD)]


@checks("Ant-v5", "Keep walking counterclockwise round a circle about 2 m across", seconds=15)
def circle(m: Motion) -> list[Demand]:
    going = m.after(RUN_UP)
    # Least squares on |p|² = 2 p·centre + constant.
    terms = np.column_stack([2 * going.path, np.ones(len(going.path))])
    centre = np.linalg.lstsq(terms, np.square(going.path).sum(1))[0][:2]
    x, y = (going.path - centre).T
    radius = np.hypot(x, y)
    return [
        *stays_up(m),
        *walks(going),
        Demand("the circle's diameter", 2 * radius.mean(), "m", *about(2)),
        Demand("the path's typical distance from a circle", radius.std(), "m", most=0.2),
        *keeps_pace(going, "the counterclockwise rate round the circle", bearing(x, y), "°/s", 20),
    ]
