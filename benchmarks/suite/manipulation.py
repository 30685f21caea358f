"""A gripper and a cube. To be held is to be pinched between the fingers, off the floor."""

import numpy as np

from p2p.benchmarks.suite.check import Demand, checks
from p2p.benchmarks.suite.motion import TOUCH, Motion, percent, runs
from p2p.benchmarks.suite.paths import PANDA


def _moved(m: Motion) -> float:
    return float(np.linalg.norm(m.places["box"] - m.places["box"][-1], axis=1).max())


def _never_thrown(m: Motion) -> Demand:
    """In 0.1 s it falls 5 cm."""
    free = runs((m.gaps["box"] > TOUCH) & (m.reach > TOUCH))
    return Demand("the cube's longest flight", m.dt * max((b - a for a, b in free), default=0), "s", most=0.1)


@checks(PANDA, "Pick up the cube", seconds=4)
def pick_up(m: Motion) -> list[Demand]:
    end = m.last(1)
    return [
        Demand("the cube's least height in the last second", end.gaps["box"].min(), "m", least=0.05),
        Demand("the time that it is pinched in the last second", percent(end.pinched), "%", least=95),
        Demand("the cube's travel in the last second", _moved(end), "m", most=0.1),
        _never_thrown(m),
    ]


@checks(PANDA, "Put the cube on the target", seconds=6)
def put(m: Motion) -> list[Demand]:
    end = m.last(0.5)
    off = np.linalg.norm((end.places["box"] - end.places["mocap_target"])[:, :2], axis=1)
    steps = np.linalg.norm(np.diff(m.places["box"][:, :2], axis=0), axis=1)
    held = m.pinched & (m.gaps["box"] > TOUCH)
    carried = 100 * (steps @ held[1:]) / max(steps.sum(), TOUCH)
    return [
        # Both are 4 cm wide, so they still overlap.
        Demand("the cube's final distance from the target", off.max(), "m", most=0.04),
        Demand("the cube's final gap to the floor", end.gaps["box"].max(), "m", most=TOUCH),
        Demand("the time that it is still pinched at the end", percent(end.pinched), "%", most=0),
        Demand("the cube's travel at the end", _moved(end), "m", most=0.01),
        Demand("the share of its way on which it was held", carried, "%", least=60),
        _never_thrown(m),
    ]
