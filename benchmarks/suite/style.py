"""Motions whose manner is the point."""

import numpy as np

from p2p.benchmarks.suite.check import Demand, checks
from p2p.benchmarks.suite.demands import (
    BACKWARD,
    FORWARD,
    RUN_UP,
    about,
    grounded,
    hops,
    keeps_pace,
    on_one_foot,
    stands,
    stays_up,
    step_rates,
    strides,
    travels,
    walks,
)
from p2p.benchmarks.suite.motion import CLEAR, TOUCH, Motion, crossings, percent


@checks("HalfCheetah-v5", "Crawl backwards", seconds=5)
def crawl(m: Motion) -> list[Demand]:
    # A crawler's belly may touch the floor.
    going = m.after(RUN_UP)
    return [
        *travels(going, BACKWARD, 0.15),
        *grounded(going, 20),
        Demand("the torso's mean height", going.height.mean(), "m", most=0.8 * m.standing),
        Demand("the torso's greatest tilt", m.tilt.max(), "°", most=60),
    ]


@checks("Walker2d-v5", "Walk backwards slowly", seconds=6)
def back_away(m: Motion) -> list[Demand]:
    going = m.after(RUN_UP)
    return [*stays_up(m), *travels(going, BACKWARD, 0.1, 1.1), *walks(going)]


@checks("Walker2d-v5", "Run upright at 2.5 m/s", seconds=5)
def run_upright(m: Motion) -> list[Demand]:
    going = m.after(RUN_UP)
    return [
        *stays_up(m),
        *travels(going, FORWARD, *about(2.5)),
        *strides(going),
        Demand("the torso's mean tilt", going.tilt.mean(), "°", most=20),
    ]


@checks("Walker2d-v5", "Hop forward on one foot", seconds=5)
def hop_on_one_foot(m: Motion) -> list[Demand]:
    going = m.after(RUN_UP)
    return [*stays_up(m), *travels(going, FORWARD, 0.2), *hops(going), *on_one_foot(going)]


@checks(
    "Hopper-v5",
    "Do squats over and over, dipping at least 15 cm, with the foot staying on the floor",
    seconds=8,
)
def squats(m: Motion) -> list[Demand]:
    late = m.second_half
    middle = (late.height.max() + late.height.min()) / 2
    low, high = middle - about(0.15)[0] / 2, middle + about(0.15)[0] / 2
    return [
        *stays_up(m),
        *grounded(m.after(0.5), 1),
        Demand("the number of full dips and rises", crossings(m.height, low, high), least=4),
        Demand("the number of them in the second half", crossings(late.height, low, high), least=2),
        Demand("the knee's travel", np.ptp(late.hinges[:, 2]), "°", least=20),
    ]


@checks(
    "Reacher-v5", "Hold the arm straight and sweep it counterclockwise, one turn every 2 seconds", seconds=4
)
def sweep(m: Motion) -> list[Demand]:
    going = m.after(1)
    shoulder, elbow = going.hinges.T
    return [
        *keeps_pace(going, "the counterclockwise turning rate", shoulder, "°/s", *about(180), lull=0.5),
        Demand("the elbow's greatest bend", np.abs(elbow).max(), "°", most=20),
    ]


@checks("Walker2d-v5", "Limp forward, spending twice as long on the right foot as on the left", seconds=8)
def limp(m: Motion) -> list[Demand]:
    going = m.after(RUN_UP)
    right, left = (int(np.sum(going.gaps[foot] < TOUCH)) for foot in m.feet)
    return [
        *stays_up(m),
        *travels(going, FORWARD, 0.2),
        *walks(going),
        Demand("the slower foot's cadence", min(step_rates(going)), "steps/s", least=0.4),
        Demand(
            "the ratio of time on the right foot to time on the left", right / max(left, 1), "", *about(2)
        ),
    ]


@checks(
    "Humanoid-v5",
    "Keep both feet planted and rock the upper body from side to side, about 20 degrees each way",
    seconds=8,
)
def rock(m: Motion) -> list[Demand]:
    # It is dropped onto its feet, and has a second to place them.
    going, (least, most) = m.after(1), about(20)
    lean = np.degrees(np.arcsin(going.axes[:, 2, 1].clip(-1, 1)))
    late = lean[-m.frames(m.seconds / 2) :]
    lifted = max(percent(going.gaps[foot] > CLEAR) for foot in m.feet)
    moved = max(np.linalg.norm(going.places[foot] - going.places[foot][0], axis=1).max() for foot in m.feet)
    return [
        *stays_up(m),
        *stands(going),
        Demand("the number of swings from side to side", crossings(lean, -least, least), least=3),
        Demand("the number of them in the second half", crossings(late, -least, least), least=1),
        Demand("the furthest lean in the second half", np.abs(late).max(), "°", most=most),
        Demand("the time with a foot lifted", lifted, "%", most=5),
        Demand("the furthest that a foot moved", moved, "m", most=0.15),
    ]


@checks("Reacher-v5", "Hold the upper arm still and swing the forearm 45 degrees each way", seconds=8)
def swing(m: Motion) -> list[Demand]:
    (shoulder, elbow), (end, most) = m.after(RUN_UP).hinges.T, about(45)
    return [
        Demand("the upper arm's travel", np.ptp(shoulder), "°", most=15),
        Demand("the number of swings from side to side", crossings(elbow, -end, end), least=3),
        Demand(
            "the number of them in the second half", crossings(m.second_half.hinges[:, 1], -end, end), least=1
        ),
        Demand("the forearm's furthest angle", np.abs(elbow).max(), "°", most=most),
    ]
