"""Keeping its feet on rough ground and under pushes."""

import numpy as np

from p2p.benchmarks.suite.check import Demand, checks
from p2p.benchmarks.suite.demands import FORWARD, RUN_UP, grounded, stands, stays_up, travels, walks
from p2p.benchmarks.suite.motion import Motion


@checks("Ant-v5", "Cross rough terrain", seconds=10, options="--terrain rough")
def cross(m: Motion) -> list[Demand]:
    # The start is level, and so is the ground far to the right. The Ant is 1.5 m long.
    going, uneven = m.after(RUN_UP), np.abs(m.ground - m.ground[0]) > 0.01
    crossed = float(np.diff(m.path[:, 0]) @ uneven[1:])
    return [
        *stays_up(m),
        *travels(going, FORWARD, 0.2, lull=3),
        *walks(going),
        Demand("the distance made over uneven ground", crossed, "m", least=2),
        Demand("the range of the ground's height on its way", np.ptp(m.ground), "m", least=0.05),
    ]


@checks("Ant-v5", "Stand tall under pushes", seconds=20)
def resist(m: Motion) -> list[Demand]:
    # A limp Ant cannot be pushed over either, but it slowly sinks to 0.7 of its height.
    late = m.after(RUN_UP)
    return [
        Demand("the hardest push", m.pushes.max(), "m/s", least=0.3),
        *stays_up(m),
        *stands(late),
        *grounded(late, 10),
        Demand("the torso's final height", m.last(3).height.mean(), "m", least=0.8 * m.standing),
        Demand("the greatest distance from the start", m.strayed.max(), "m", most=1.5),
    ]
