"""The cases: an intent, and a real rollout that was made to meet it or to miss it in one way.

No judge has a say in a case's truth or in which episodes are used. What each rollout must show is
checked on the simulator's raw joint positions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from p2p.benchmarks.judging import stored_policies
from p2p.benchmarks.judging.stored_policies import CHEETAH, TRAINED_FROM
from p2p.envs.catalog import Env
from p2p.envs.mujoco.simulator import MujocoSimulator
from p2p.envs.rollout import do_nothing, roll_out
from p2p.envs.trajectory import Trajectory

SEEDS = tuple(range(100, 108))
# Columns of qpos on the planar robots. HalfCheetah's height is counted from 0.7 m.
HEIGHT, PITCH = 1, 2


@dataclass(frozen=True)
class Scene:
    """A policy, an intent and any disturbance. Each of its `episodes` is one case."""

    kind: str
    env: str
    intent: str
    policy: str | None
    """None does nothing."""
    episodes: int = 1
    limp_at: float | None = None
    """From this time on, every action is zero."""
    shove: tuple[float, float, float] | None = None
    """At a time, the root's upward speed and pitch rate are set."""
    shows: Callable[[np.ndarray], bool] | None = None
    """If given, only episodes whose qpos passes it are used."""
    on_video: bool = False
    """Its first case is in the video judge's subset."""

    @property
    def positive(self) -> bool:
        return self.kind == RIGHT

    def record(self, seconds: float) -> list[Trajectory]:
        seeds = SEEDS if self.shows else SEEDS[: self.episodes]
        sim = Env(self.env).open(len(seeds))
        assert isinstance(sim, MujocoSimulator)
        robot = sim.robot
        act = stored_policies.load(self.policy, robot, len(seeds)) if self.policy else do_nothing(robot)

        def policy(observation: np.ndarray, fields: dict[str, np.ndarray]) -> np.ndarray:
            time = float(fields["time"][0])
            if self.shove and abs(time - self.shove[0]) < robot.dt / 2:
                sim.batch.qvel[:, [HEIGHT, PITCH]] = self.shove[1:]
            return act(observation, fields) * (self.limp_at is None or time < self.limp_at)

        whole = roll_out(sim, policy, seeds, seconds)
        usable = [[i] for i, qpos in enumerate(whole.arrays["qpos"]) if not self.shows or self.shows(qpos)]
        if len(usable) < self.episodes:
            raise RuntimeError(f"{self.policy} does not show {self.kind!r} on these seeds. Train it again.")
        return [
            Trajectory(
                robot,
                {name: array[i] for name, array in whole.arrays.items()},
                whole.length[i],
                whole.seeds[i],
            )
            for i in usable[: self.episodes]
        ]


def _on_its_feet(qpos: np.ndarray) -> bool:
    return bool(np.cos(qpos[-1, PITCH]) > 0.9)


def _whole_turn(qpos: np.ndarray) -> bool:
    return bool(abs(abs(qpos[-1, PITCH]) - 2 * np.pi) < 0.5)


def _tumbled(qpos: np.ndarray) -> bool:
    """A whole turn, with the torso within reach of the floor while it is upside down."""
    return _whole_turn(qpos) and bool(qpos[np.cos(qpos[:, PITCH]) < -0.95, HEIGHT].min() + 0.7 < 0.3)


def _fell_after(seconds: float, dt: float) -> Callable[[np.ndarray], bool]:
    return lambda qpos: _on_its_feet(qpos[: round(seconds / dt)]) and not _on_its_feet(qpos)


def _as_trained(kind: str, policy: str, **details: Any) -> Scene:
    """A policy, judged against the intent that it was trained for."""
    return Scene(kind, *TRAINED_FROM[policy], policy, **details)


def _judged_as(kind: str, intent: str, policy: str, **details: Any) -> Scene:
    """A policy, judged against another intent."""
    return Scene(kind, TRAINED_FROM.get(policy, (CHEETAH,))[0], intent, policy, **details)


RIGHT, OPPOSITE, TUMBLING = "right behaviour", "opposite direction", "floor tumbling"
SHORT, FALLS, STILL, OTHER = "cut short", "falls after landing", "standing still", "another intent's rollout"
BACKFLIP, FRONT_FLIP = "do a backflip", "do a front flip"
WATCHED = ("backflip", "front_flip", "run_back", "spin", "walk_stop", "hop")

SCENES = [
    *(_as_trained(RIGHT, policy, episodes=3, on_video=policy in WATCHED) for policy in TRAINED_FROM),
    _judged_as(OPPOSITE, BACKFLIP, "front_flip", episodes=2, on_video=True),
    _judged_as(OPPOSITE, FRONT_FLIP, "backflip", episodes=2, on_video=True),
    _judged_as(OPPOSITE, "run forward", "run_back", on_video=True),
    _judged_as(OPPOSITE, "run backward", "run"),
    _judged_as(OPPOSITE, "crawl backward", "crawl"),
    _judged_as(OPPOSITE, "stand on the front leg", "rear"),
    _judged_as(OPPOSITE, "hop backward", "hop"),
    _judged_as(OPPOSITE, "walk backward", "ant_walk"),
    _judged_as(OPPOSITE, "spin in place to the right", "spin", on_video=True),
    _judged_as(OPPOSITE, "swim backward", "swim"),
    _judged_as(TUMBLING, BACKFLIP, "tumble_back", episodes=3, shows=_tumbled, on_video=True),
    _judged_as(TUMBLING, FRONT_FLIP, "tumble_front", episodes=3, shows=_tumbled, on_video=True),
    _as_trained(SHORT, "backflip", limp_at=0.2, shows=lambda qpos: not _whole_turn(qpos), episodes=2),
    _as_trained(SHORT, "front_flip", limp_at=0.1, shows=lambda qpos: not _whole_turn(qpos)),
    _as_trained(SHORT, "run_back", limp_at=7.0, on_video=True),
    *(
        _as_trained(SHORT, policy, limp_at=6.0)
        for policy in ("run", "crawl", "hop", "walk_stop", "ant_walk", "spin", "poles")
    ),
    _as_trained(SHORT, "swim", limp_at=8.0),
    _as_trained(
        FALLS,
        "backflip",
        limp_at=3.0,
        shove=(3.0, 2.5, -6.0),
        shows=_fell_after(3.0, 0.05),
        episodes=2,
        on_video=True,
    ),
    _as_trained(
        FALLS, "front_flip", limp_at=3.0, shove=(3.0, 2.5, 6.0), shows=_fell_after(3.0, 0.05), episodes=2
    ),
    _as_trained(FALLS, "jump", limp_at=2.5, shove=(2.5, 0.0, 2.0), shows=_fell_after(2.5, 0.008), episodes=2),
    *(
        Scene(STILL, *TRAINED_FROM[policy], None, on_video=policy == "swim")
        for policy in ("backflip", "run", "crawl", "rear", "ant_walk", "spin", "swim", "reach")
    ),
    _judged_as(OTHER, "crawl forward", "run", on_video=True),
    _judged_as(OTHER, "run forward at 2 m/s", "crawl"),
    _judged_as(OTHER, "run forward at 3 m/s", "run"),
    _judged_as(OTHER, BACKFLIP, "rear"),
    _judged_as(OTHER, "do two backflips", "backflip"),
    _judged_as(OTHER, "jump high", "backflip"),
    _judged_as(OTHER, "stand on the back leg", "backflip"),
    _judged_as(OTHER, "hop forward", "jump"),
    _judged_as(OTHER, "jump high and land upright", "hop"),
    _judged_as(OTHER, "hop forward", "walk_stop"),
    _judged_as(OTHER, "stand still, then walk forward", "walk_stop"),
    _judged_as(OTHER, "walk forward", "spin"),
    _judged_as(OTHER, "spin in place to the left", "ant_walk"),
]
