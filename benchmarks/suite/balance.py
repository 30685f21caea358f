"""Poles on carts."""

import numpy as np

from p2p.benchmarks.suite.check import Demand, checks
from p2p.benchmarks.suite.demands import about, balanced
from p2p.benchmarks.suite.motion import Motion, crossings


def _caught(m: Motion) -> list[Demand]:
    """Isaac Lab starts the pole up to 45° over, so it has time to bring it up."""
    return balanced(m.after(2))


pole = checks("InvertedPendulum-v5", "Keep the pole upright", seconds=5)(balanced)
poles = checks("InvertedDoublePendulum-v5", "Balance both poles", seconds=5)(lambda m: balanced(m.after(1)))
managed_pole = checks("Isaac-Cartpole", "Balance the pole", seconds=4)(_caught)
direct_pole = checks("Isaac-Cartpole-Direct", "Keep the pole balanced", seconds=4)(_caught)


@checks("InvertedPendulum-v5", "Park the cart at x = 0.5 m without dropping the pole", seconds=4)
def park(m: Motion) -> list[Demand]:
    cart = m.last(1).slides[:, 0]
    return [
        *balanced(m),
        Demand("the cart's final place", cart.mean(), "m", *about(0.5)),
        Demand("the cart's travel in the last second", np.ptp(cart), "m", most=0.1),
    ]


@checks(
    "InvertedDoublePendulum-v5",
    "Shuttle the cart back and forth between x = -0.4 m and x = 0.4 m with both poles balanced",
    seconds=10,
)
def shuttle(m: Motion) -> list[Demand]:
    cart, late, (end, _) = m.slides[:, 0], m.second_half.slides[:, 0], about(0.4)
    return [
        *balanced(m.after(1)),
        Demand("the number of trips from end to end", crossings(cart, -end, end), least=2),
        Demand("the number of them in the second half", crossings(late, -end, end), least=1),
        # To turn round, the cart must first run on past the poles.
        Demand("the cart's furthest place in the second half", np.abs(late).max(), "m", most=0.55),
    ]


@checks(
    "InvertedDoublePendulum-v5",
    "Let both poles fall below the cart, then swing them back up and balance them",
    seconds=10,
)
def swing_up(m: Motion) -> list[Demand]:
    higher = np.maximum(m.places["cpole"][:, 2], m.places["cpole2"][:, 2]) - m.places["cart"][:, 2]
    return [
        Demand("the higher pole's greatest depth below the cart", -higher.min(), "m", least=0.1),
        *balanced(m.last(2)),
    ]
