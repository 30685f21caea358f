"""A motion that guides a trial: a plan, or a sketch as it was drawn."""

from dataclasses import dataclass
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

    @property
    def tumbles(self) -> bool:
        return Reference.of(self.motion).tumbles

    def save(self, path: Path) -> None:
        controller = self.controller.arrays() if self.controller else {}
        arrays: dict[str, Any] = nest(motion=self.motion.arrays, controller=controller)
        np.savez_compressed(path, period=self.period, **arrays)

    @classmethod
    def load(cls, path: Path, robot: Robot) -> "Guide":
        with np.load(path) as file:
            arrays = dict(file)
        controller = section(arrays, "controller")
        motion = Episode(robot, section(arrays, "motion"))
        return cls(motion, int(arrays["period"]), Controller.from_arrays(controller) if controller else None)


def controller_for(sim: Simulator, reward: Reward | None, guide: Guide | None) -> Controller | None:
    if guide and guide.controller:
        return guide.controller
    if not (reward and (guide or reward.actions == "pd")):
        return None
    holding = Controller.of(sim, reward.actions == "pd")
    if not guide:
        return holding
    return holding.following(sim.robot, Reference.of(guide.motion, guide.period), guide.motion.joint_vel)
