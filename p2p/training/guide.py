"""A motion that guides a trial: a plan, or a sketch as it was drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from p2p.envs.robot import Robot
from p2p.envs.simulator import Simulator
from p2p.envs.trajectory import Episode
from p2p.reward_templates.contract import Reward
from p2p.training.controller import Controller
from p2p.training.reference import Reference
from p2p.training.tensors import nest, section


@dataclass(frozen=True)
class Guide:
    motion: Episode
    period: int = 0
    """How many of its last frames repeat."""
    controller: Controller | None = None
    """A plan's own, whose feedforward makes the motion."""
    grasps: Sequence[Episode] = ()
    """From many starts. A new policy imitates them and starts along them, but tracks none."""

    @property
    def tumbles(self) -> bool:
        return Reference.of(self.motion).tumbles

    @property
    def motions(self) -> Sequence[Episode]:
        return self.grasps or [self.motion]

    def save(self, path: Path) -> None:
        controller = self.controller.arrays() if self.controller else {}
        arrays: dict[str, Any] = nest(motion=self.motion.arrays, controller=controller)
        for index, ep in enumerate(self.grasps):
            arrays |= nest(**{f"grasp {index}": ep.arrays})
        np.savez_compressed(path, period=self.period, **arrays)

    @classmethod
    def load(cls, path: Path, robot: Robot) -> "Guide":
        with np.load(path) as file:
            arrays = dict(file)
        controller = section(arrays, "controller")
        motion = Episode(robot, section(arrays, "motion"))
        found = takewhile(bool, (section(arrays, f"grasp {index}") for index in count()))
        followed = Controller.from_arrays(controller) if controller else None
        return cls(motion, int(arrays["period"]), followed, [Episode(robot, each) for each in found])


def controller_for(sim: Simulator, reward: Reward | None, guide: Guide | None) -> Controller | None:
    guide = None if guide and guide.grasps else guide
    if guide and guide.controller:
        return guide.controller
    if not (reward and (guide or reward.actions == "pd")):
        return None
    holding = Controller.of(sim, reward.actions == "pd")
    if not guide:
        return holding
    return holding.following(sim.robot, Reference.of(guide.motion, guide.period), guide.motion.joint_vel)
