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
    step_rates,
    travels,
    walks,
)
from p2p.benchmarks.suite.motion import Motion, bearing, runs
from p2p.benchmarks.suite.paths import GO1, QUADRUPED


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


def _walks_at(m: Motion, speed: float) -> list[Demand]:
    going = m.after(RUN_UP)
    return [*stays_up(m), *travels(going, FORWARD, *about(speed)), *walks(going), *faces(going, FORWARD)]


walk = checks("Isaac-Ant", "Walk forward at 1 m/s", seconds=5)(lambda m: _walks_at(m, 1))
urdf_walk = checks(QUADRUPED, "Walk forward at 0.5 m/s", seconds=6)(lambda m: _walks_at(m, 0.5))
go1_walk = checks(GO1, "Walk forward at 0.5 m/s", seconds=6)(lambda m: _walks_at(m, 0.5))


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


@checks("HalfCheetah-v5", "Accelerate steadily from rest to 4 m/s over 8 seconds", seconds=8)
def accelerate(m: Motion) -> list[Demand]:
    # Each speed is a mean over a second, which evens out the strides. The last is that at 7.5 s.
    speeds = m.rates(m.path[: m.frames(8) + 1, 0], 1)
    times = np.arange(len(speeds)) * m.dt
    gain, first = np.polyfit(times, speeds, 1)
    uneven = np.abs(speeds - first - gain * times).max()
    return [
        *stays_up(m),
        Demand("the acceleration", gain, "m/s²", *about(0.5)),
        Demand("the speed in the eighth second", speeds[-1], "m/s", *about(3.75)),
        Demand("the greatest departure from a steady rise in speed", uneven, "m/s", most=0.5),
    ]


@checks("Ant-v5", "Walk forward at 1 m/s with a cadence of two steps a second on each foot", seconds=6)
def cadence(m: Motion) -> list[Demand]:
    going = m.after(RUN_UP)
    rates = step_rates(going)
    return [
        *stays_up(m),
        *travels(going, FORWARD, *about(1)),
        *walks(going),
        *faces(going, FORWARD),
        Demand("the slowest foot's cadence", min(rates), "steps/s", *about(2)),
        Demand("the quickest foot's cadence", max(rates), "steps/s", *about(2)),
    ]


def _follows(m: Motion, slack: float) -> list[Demand]:
    """Each command has a second to take hold. The mean velocity over the rest of it may then be off by a
    fifth of the command, and by `slack` m/s or 0.15 rad/s more."""
    path, heading = m.path @ (1, 1j), np.radians(m.heading)
    own = np.diff(path) / m.dt * np.exp(-1j * heading[:-1])
    velocity = np.column_stack([own.real, own.imag, np.diff(heading) / m.dt])
    unchanged = (m.commands[1:] == m.commands[:-1]).all(1)
    spans = [slice(a + m.frames(1), b) for a, b in runs(unchanged) if b - a >= m.frames(2)]
    given = Demand("the number of velocity commands", len(spans), least=2)
    if not given.met:
        return [given]
    asked = np.array([m.commands[span.start] for span in spans])
    error = np.array([velocity[span].mean(0) for span in spans]) - asked

    def excess(columns: slice) -> float:
        wrong, size = (np.linalg.norm(each[:, columns], axis=1) for each in (error, asked))
        return float((wrong - size / 5).max())

    return [
        *stays_up(m),
        Demand(
            "the worst error in velocity beyond a fifth of the command", excess(np.s_[:2]), "m/s", most=slack
        ),
        Demand(
            "the worst error in turning beyond a fifth of the command", excess(np.s_[2:]), "rad/s", most=0.15
        ),
    ]


follow = checks("Ant-v5", "Follow velocity commands", seconds=16)(lambda m: _follows(m, 0.15))
go1_follow = checks(GO1, "Follow velocity commands", seconds=16, options="--deployable")(
    lambda m: _follows(m, 0.1)
)
