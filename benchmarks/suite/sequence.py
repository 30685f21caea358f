"""One thing and then another. The moment of the change is found in the motion, not on the clock."""

import numpy as np

from p2p.benchmarks.suite.check import Demand, checks
from p2p.benchmarks.suite.demands import FORWARD, about, flips, stays_up, stops, travels, walks
from p2p.benchmarks.suite.motion import TOUCH, Motion

RUNNING = 1.5
"""The least speed, in m/s, at which HalfCheetah looks to be running."""


@checks("HalfCheetah-v5", "Run forward for 5 seconds, then stop", seconds=7)
def run_and_stop(m: Motion) -> list[Demand]:
    ahead = m.path[:, 0] - m.path[0, 0]
    # It has run until it has covered nearly all of its ground.
    ran = max(int(np.argmax(ahead >= 0.97 * ahead.max())), 1)
    return [
        Demand("the time for which it ran", ran * m.dt, "s", *about(5)),
        Demand("the speed while it ran", ahead[ran] / (ran * m.dt), "m/s", least=0.8 * RUNNING),
        Demand("the distance that it went back afterwards", ahead.max() - ahead[-1], "m", most=1),
        *stops(m),
    ]


@checks("HalfCheetah-v5", "Do a backflip, then run forward", seconds=6)
def flip_and_run(m: Motion) -> list[Demand]:
    over, running = int(m.tilt.argmax()), m.last(2)
    return [
        *flips(m, -1),
        Demand("the distance covered before the flip", m.strayed[over], "m", most=2.5),
        *stays_up(running),
        *travels(running, FORWARD, RUNNING),
    ]


@checks("Ant-v5", "Make a quarter turn to the left, then walk forward", seconds=6)
def turn_and_walk(m: Motion) -> list[Demand]:
    turned, walking = m.heading - m.heading[0], m.last(3)
    done = int(np.argmax(turned > 65))
    return [
        *stays_up(m),
        # Wider than a fifth, as the walk sways and may veer a little.
        Demand("the turn to the left", np.median(turned[done:]), "°", 65, 115),
        Demand("the distance covered before the turn was made", m.strayed[done], "m", most=1),
        *travels(walking, walking.heading.mean(), 0.2),
        *walks(walking),
    ]


@checks("Walker2d-v5", "Walk forward, then walk backward", seconds=6)
def there_and_back(m: Motion) -> list[Demand]:
    ahead = m.path[:, 0] - m.path[0, 0]
    turn = int(np.clip(ahead.argmax(), 1, len(ahead) - 2))
    return [
        *stays_up(m),
        Demand("the distance walked forward", ahead[turn], "m", least=1),
        Demand("the distance walked back afterwards", ahead[turn] - ahead[-1], "m", least=1),
        Demand("the distance walked back before going forward", -ahead[:turn].min(), "m", most=0.5),
        *walks(m[: turn + 1]),
        *walks(m[turn:]),
    ]


@checks("HalfCheetah-v5", "Travel 5 m forward and stop there", seconds=4)
def go_and_stop(m: Motion) -> list[Demand]:
    return [Demand("the distance travelled", m.path[-1, 0] - m.path[0, 0], "m", *about(5)), *stops(m)]


@checks("Reacher-v5", "Touch the target, then bring the fingertip back to where it started", seconds=2)
def touch_and_return(m: Motion) -> list[Demand]:
    away = np.linalg.norm(m.last(0.2).places["fingertip"] - m.places["fingertip"][0], axis=1)
    return [
        Demand("the fingertip's least gap to the target", m.reach.min(), "m", most=TOUCH),
        Demand("its final distance from where it started", away.max(), "m", most=0.03),
    ]
