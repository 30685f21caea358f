"""Getting a hand, an object or the whole robot to a place, or along a path."""

import numpy as np

from p2p.benchmarks.suite.check import Demand, checks
from p2p.benchmarks.suite.demands import RUN_UP, about, grounded, keeps_pace, stops
from p2p.benchmarks.suite.motion import CLEAR, TOUCH, Motion, bearing


@checks("Reacher-v5", "Reach the target quickly", seconds=1)
def reach(m: Motion) -> list[Demand]:
    # An arm that flails through the target has not reached it, so it must end there too.
    return [
        Demand(
            "the least gap to the target in the first second",
            m.reach[: m.frames(1) + 1].min(),
            "m",
            most=TOUCH,
        ),
        Demand("the final gap to the target", m.last(0.2).reach.max(), "m", most=TOUCH),
    ]


@checks("Pusher-v5", "Touch the object", seconds=2)
def touch(m: Motion) -> list[Demand]:
    return [Demand("the hand's least gap to the object", m.reach.min(), "m", most=CLEAR)]


@checks("Pusher-v5", "Push the object onto the goal", seconds=3)
def push(m: Motion) -> list[Demand]:
    # The goal is a disc of radius 0.08 m and the object one of 0.05 m, so they still overlap well.
    end = m.last(0.3)
    apart = np.linalg.norm((end.places["object"] - end.places["goal"])[:, :2], axis=1)
    return [Demand("the object's final distance from the goal's centre", apart.max(), "m", most=0.09)]


@checks("Ant-v5", "Walk to x = 3 m, y = 2 m and stop there", seconds=4)
def go_to(m: Motion) -> list[Demand]:
    off = float(np.linalg.norm(m.path[-1] - (3, 2)))
    return [Demand("the final distance from the place", off, "m", most=0.6), *grounded(m, 20), *stops(m)]


@checks(
    "Reacher-v5",
    "Keep tracing a circle 10 cm across with the fingertip, centred on x = 0.12 m, y = 0",
    seconds=8,
)
def trace_circle(m: Motion) -> list[Demand]:
    going = m.after(RUN_UP)
    x, y = (going.places["fingertip"][:, :2] - (0.12, 0)).T
    radius, angle = np.hypot(x, y), bearing(x, y)
    return [
        Demand("the circle's diameter", 2 * radius.mean(), "m", *about(0.1)),
        Demand("the range of its distance from the centre", np.ptp(radius), "m", most=0.025),
        # Either way round, and a lap at least.
        *keeps_pace(going, "the rate round the circle", angle * np.sign(going.rate(angle)), "°/s", 60),
    ]
