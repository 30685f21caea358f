"""Jumps, flips and whirls: how many, which way round, and whether they are landed."""

import numpy as np

from p2p.benchmarks.suite.check import Demand, checks
from p2p.benchmarks.suite.demands import about, flips, keeps_pace, stands, stays_up
from p2p.benchmarks.suite.motion import Motion


def _jumps(m: Motion, count: int, least: float) -> list[Demand]:
    """A jump clears `least` m. A bounce of under a third of the best one is part of a landing."""
    heights = m.flights()
    made = sum(height >= max(least, max(heights) / 3) for height in heights)
    return [Demand("the number of jumps", made, "", count, count), *stays_up(m), *stands(m.last(0.5))]


@checks("Ant-v5", "Jump once and land on your feet", seconds=3)
def jump(m: Motion) -> list[Demand]:
    # Its legs snap into their range at the start, which alone can throw it a few cm.
    return _jumps(m, 1, least=0.1)


@checks("Hopper-v5", "Jump three times", seconds=4)
def three_jumps(m: Motion) -> list[Demand]:
    return _jumps(m, 3, least=0.05)


def _backflip(m: Motion) -> list[Demand]:
    return [*flips(m, -1), *stands(m.last(0.5))]


backflip = checks("HalfCheetah-v5", "Do one backflip and land on your feet", seconds=3)(_backflip)
hopper_backflip = checks("Hopper-v5", "Do a backflip and land it", seconds=3)(_backflip)


@checks("HalfCheetah-v5", "Do two front flips", seconds=4)
def front_flips(m: Motion) -> list[Demand]:
    return [*flips(m, 2), *stands(m.last(0.5))]


@checks("Isaac-Cartpole", "Whirl the pole round like a propeller, about one turn a second", seconds=5)
def whirl(m: Motion) -> list[Demand]:
    going = m.second_half
    turns = going.hinges[:, 0] / 360
    return keeps_pace(
        going, "the turning rate", turns * np.sign(going.rate(turns)), "turns/s", *about(1), lull=1
    )
