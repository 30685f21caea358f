"""What to show of an episode, on any simulator, and where to put the camera for it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from p2p.envs.trajectory import Episode

Camera = Literal["default", "side", "other_side", "front", "behind", "top", "angled"]
Overlay = Literal["facing", "trail", "contacts", "joint_angles"]

# Azimuth and elevation in degrees. From the side and from the top, forward points right.
ANGLES = {
    "side": (90, -10),
    "other_side": (-90, -10),
    "front": (180, -12),
    "behind": (0, -12),
    "top": (90, -89),
    "angled": (105, -28),
}
SMOOTHING_SECONDS = 0.4


@dataclass(frozen=True)
class Shot:
    camera: Camera = "default"
    focus: str = ""
    """A part to follow closely, in place of the whole robot."""
    zoom: float = 1.0
    overlays: tuple[Overlay, ...] = ()
    size: tuple[int, int] = (480, 360)


@dataclass(frozen=True)
class CameraPath:
    azimuth: float
    elevation: float
    distance: float
    look_at: np.ndarray
    """(frames, 3)"""


def camera_path(ep: Episode, shot: Shot) -> CameraPath:
    """Tracks the robot along the floor but not up and down, so that a jump looks like one."""
    robot, parts = ep.robot, ep.part_pos
    flat = np.ptp(parts[..., 2]) < 0.02 * robot.size
    default = "top" if flat else "side" if np.ptp(parts[..., 1]) < 0.02 * robot.size else "angled"
    azimuth, elevation = ANGLES[default if shot.camera == "default" else shot.camera]
    if shot.focus:
        return CameraPath(azimuth, elevation, 1.1 * robot.size / shot.zoom, ep.pos(shot.focus))
    if not robot.freedoms:
        points = np.concatenate([parts.reshape(-1, 3), [part.home for part in robot.parts]])
        centre, span = (points.max(0) + points.min(0)) / 2, max(np.ptp(points, axis=0).max(), robot.size)
        return CameraPath(azimuth, elevation, 2.1 * span / shot.zoom, np.tile(centre, (len(ep), 1)))
    reach = max(round(SMOOTHING_SECONDS / ep.dt / 2), 1)
    padded = np.pad(ep.com_pos, ((reach, reach), (0, 0)), "edge")
    look_at = np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1, axis=0).mean(2)
    top = float(parts[..., 2].max()) + 0.25 * robot.size
    look_at[:, 2] = 0.0 if flat else 0.47 * top
    return CameraPath(azimuth, elevation, max(1.75 * robot.size, 1.65 * top) / shot.zoom, look_at)
