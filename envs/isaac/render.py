"""Draws stored states with Isaac Lab's renderer, and checks that each picture shows the robot."""

from typing import ClassVar

import numpy as np
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from p2p.envs.isaac import coordinates
from p2p.envs.isaac.kinematics import Bodies
from p2p.envs.isaac.overlays import Lens, annotate, chequer
from p2p.envs.isaac.stage import Stage
from p2p.envs.isaac.task_info import TaskInfo
from p2p.envs.shot import Shot, camera_path
from p2p.envs.simulator import RobotNotVisible
from p2p.envs.trajectory import Episode
from p2p.envs.video import stamp

LEAST_PIXELS = 2e-4
"""As a share of the picture: 6 by 6 pixels of a video."""
MOST_HIDDEN = 0.1
"""As a share of the pictures so far. A robot may pass behind something."""


class IsaacRenderer:
    """See `p2p.envs.simulator.Renderer`. Films that are shown side by side take turns on one stage."""

    _shared: ClassVar[dict[str, tuple[Stage, Bodies]]] = {}

    def __init__(self, dossier: TaskInfo, ep: Episode, shot: Shot) -> None:
        self._dossier, self._ep, self._shot, self._path = dossier, ep, shot, camera_path(ep, shot)
        self._drawn = self._hidden = 0

    def _stage(self) -> tuple[Stage, Bodies]:
        dossier, shot = self._dossier, self._shot
        key = repr((dossier.id, dossier.kwargs, tuple(shot.size), shot.solids))
        if key not in self._shared or not self._shared[key][0].open:
            stage = Stage(dossier.id, dossier.kwargs, shot)
            self._shared[key] = stage, Bodies(stage.env, dossier.layout)
        return self._shared[key]

    def draw(self, frame: int) -> np.ndarray:
        (stage, bodies), arrays = self._stage(), self._ep.arrays
        state, qpos, qvel = (
            torch.tensor(arrays[name][frame, None], dtype=torch.float32)
            for name in ("sim_state", "qpos", "qvel")
        )
        scene = stage.env.scene
        if scene.terrain and scene.terrain.cfg.terrain_type != "plane":  # all the envs share one landscape
            scene.env_origins[:] = state[:, :3]
        bodies.face(state[:, 3])
        coordinates.write(bodies, torch.arange(1), qpos, qvel)
        lens = Lens(self._path, frame, self._shot.size)
        ends = Rotation.from_rotvec([0, 0, float(state[0, 3])]).apply([lens.eye, lens.target])
        picture = stage.shoot(*(ends + scene.env_origins.numpy()))
        self._drawn += 1
        self._hidden += picture.robot.mean() < LEAST_PIXELS
        # What happens later in an episode must not change how a policy's pictures are drawn.
        checked = self._drawn == 1 or not self._shot.for_policy
        if checked and self._hidden > MOST_HIDDEN * self._drawn:
            raise RobotNotVisible(f"The robot cannot be seen at {frame * self._ep.dt:.2f} s.")
        floor = self._dossier.layout.floor
        image = Image.fromarray(chequer(picture, lens, floor))
        annotate(image, lens, self._ep, frame, self._shot, floor)
        if self._dossier.stand_in:
            stamp(image, (8, image.height - 8), "stand-in model", "lb")
        return np.asarray(image)

    def close(self) -> None:
        """The stage stays for the next film."""
