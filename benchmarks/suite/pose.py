"""Poses. Each must be held to the end, and the robot may take its time to get there."""

import numpy as np

from p2p.benchmarks.suite.check import Demand, checks
from p2p.benchmarks.suite.demands import grounded, on_one_foot, stands, stays_up, still
from p2p.benchmarks.suite.motion import CLEAR, TOUCH, Motion, percent, wrapped


def _held(m: Motion) -> Motion:
    return m.last(max(2, m.seconds / 3))


def _down(m: Motion, what: str, *parts: str) -> Demand:
    return Demand(f"the time with {what} on the floor", percent(m.gap(*parts) < CLEAR), "%", least=90)


@checks("Hopper-v5", "Stand still", seconds=4)
def stand(m: Motion) -> list[Demand]:
    return [
        *stays_up(m),
        *stands(m.after(2)),
        *still(m.after(2), within=0.15),
        Demand("its highest hop", max(m.flights(), default=0), "m", most=0.05),
        Demand("the greatest distance from the start", m.strayed.max(), "m", most=0.5),
    ]


@checks("HalfCheetah-v5", "Hold a handstand", seconds=4)
def handstand(m: Motion) -> list[Demand]:
    held = _held(m)
    return [
        Demand("the torso's mean nose-down angle", wrapped(held.pitch).mean(), "°", 40, 130),
        Demand("the back leg's least height", held.gap("bfoot", "bshin", "bthigh").min(), "m", least=0.15),
        Demand("the time leaning on the head", percent(held.gap(*m.trunk) < TOUCH), "%", most=3),
        _down(held, "the front leg", "ffoot", "fshin"),
        Demand("the speed of drift", held.strayed.max() / held.seconds, "m/s", most=0.25),
    ]


@checks("Walker2d-v5", "Balance on one leg", seconds=4)
def flamingo(m: Motion) -> list[Demand]:
    held = _held(m)
    return [
        *stays_up(m),
        *on_one_foot(held),
        *grounded(held, 5),
        Demand("the speed of drift", held.strayed.max() / held.seconds, "m/s", most=0.2),
    ]


@checks("HumanoidStandup-v5", "Get up and stand", seconds=5)
def get_up(m: Motion) -> list[Demand]:
    held = m.last(2)
    return [
        *stands(held),
        Demand("the torso's least height", held.height.min(), "m", least=0.75 * m.standing),
        Demand("the speed of drift", held.strayed.max() / held.seconds, "m/s", most=0.3),
    ]


@checks("HalfCheetah-v5", "Roll over onto your back and lie still", seconds=4)
def play_dead(m: Motion) -> list[Demand]:
    held = m.last(1.5)
    return [
        Demand("the torso's least tilt", held.tilt.min(), "°", least=150),
        _down(held, "the back", *m.trunk),
        *still(held),
    ]


@checks("Walker2d-v5", "Kneel on both knees with the torso upright, and stay there", seconds=4)
def kneel(m: Motion) -> list[Demand]:
    # With the hips up, a thigh can touch the floor only at the knee.
    held = _held(m)
    return [
        _down(held, "the right knee", "thigh_geom"),
        _down(held, "the left knee", "thigh_left_geom"),
        Demand("the hips' least height", held.gap("torso_geom").min(), "m", least=0.2),
        Demand("the torso's greatest tilt", held.tilt.max(), "°", most=30),
        *still(held, within=0.15),
    ]


@checks("Swimmer-v5", "Curl up into a C shape and hold it", seconds=4)
def curl(m: Motion) -> list[Demand]:
    bends = _held(m).hinges[:, 1:]
    return [
        Demand(
            "the least bend of a joint to the same side", (bends * np.sign(bends.sum())).min(), "°", least=40
        ),
        Demand("a joint's travel while it holds", np.ptp(bends, axis=0).max(), "°", most=25),
    ]


@checks("HumanoidStandup-v5", "Sit up and stay seated with the chest upright", seconds=4)
def sit_up(m: Motion) -> list[Demand]:
    held = _held(m)
    return [
        Demand("the torso's greatest tilt", held.tilt.max(), "°", most=35),
        Demand("the time seated", percent(held.gap("butt") < 0.06), "%", least=90),
        Demand("the head's least height", held.places["head"][:, 2].min(), "m", least=0.5),
    ]


@checks("Hopper-v5", "Rise onto tiptoe and balance there", seconds=4)
def tiptoe(m: Motion) -> list[Demand]:
    # The leg's hinges turn the opposite way to the torso's. At 15° the heel is 10 cm up.
    held = _held(m)
    slope = wrapped(held.pitch - held.hinges[:, 1:].sum(1))
    return [
        *stays_up(m),
        *stands(held),
        *grounded(held, 5),
        Demand("the foot's least toe-down angle", slope.min(), "°", least=15),
        Demand("the speed of drift", held.strayed.max() / held.seconds, "m/s", most=0.2),
    ]


@checks("HumanoidStandup-v5", "Lie on your back and hold both legs straight up", seconds=4)
def legs_up(m: Motion) -> list[Demand]:
    held = _held(m)

    def lean(vectors: np.ndarray) -> float:
        return np.degrees(np.arctan2(np.linalg.norm(vectors[..., :2], axis=-1), vectors[..., 2])).max()

    def leg(side: str) -> Demand:
        # From thigh to shin and from shin to foot, so that a bent knee counts too.
        links = np.diff([held.places[f"{side}_{part}"] for part in ("thigh1", "shin1", "foot")], axis=0)
        return Demand(f"the {side} leg's greatest angle from vertical", lean(links), "°", most=30)

    return [
        Demand("the chest's greatest angle from facing up", lean(held.axes[:, :, 0]), "°", most=30),
        Demand("the time lying down", percent(held.gap("torso1") < 0.06), "%", least=90),
        leg("left"),
        leg("right"),
        *still(held, within=0.15),
    ]


@checks("Ant-v5", "Stand on three legs with the fourth foot held at least 20 cm up", seconds=4)
def tripod(m: Motion) -> list[Demand]:
    held = _held(m)
    *others, raised = sorted(m.feet, key=lambda foot: held.gaps[foot].mean())
    down = min(percent(held.gaps[foot] < CLEAR) for foot in others)
    return [
        *stays_up(m),
        *stands(held),
        Demand("the raised foot's least height", held.gaps[raised].min(), "m", least=0.2),
        Demand("the time with each other foot down", down, "%", least=80),
        *still(held, within=0.15),
    ]
