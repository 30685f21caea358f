"""What to show of an episode, on any simulator, and where to put the camera for it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from p2p.envs.robot import Robot
from p2p.envs.trajectory import Episode

Camera = Literal["default", "side", "other_side", "front", "behind", "top", "angled"]
Overlay = Literal["facing", "trail", "metres", "contacts", "joint_angles"]

# Azimuth and elevation in degrees. From the side and from the top, forward points right.
ANGLES = {
    "side": (90, -10),
    "other_side": (-90, -10),
    "front": (180, -12),
    "behind": (0, -12),
    "top": (90, -89),
    "angled": (105, -28),
}
# From lower down, an arm hides what lies on its table.
OVER_A_TABLE = (150, -50)
FIELD_OF_VIEW = 45.0
"""Vertical, in degrees."""
SMOOTHING_SECONDS, TRAIL_SECONDS = 0.4, 2.0
SKY = (0.93, 0.95, 0.98)


@dataclass(frozen=True)
class Shot:
    camera: Camera = "default"
    focus: str = ""
    """A part to follow closely, in place of the whole robot."""
    zoom: float = 1.0
    overlays: tuple[Overlay, ...] = ()
    size: tuple[int, int] = (480, 360)
    solids: bool = False
    """Also draw the robot's collision shapes, which Isaac Lab hides."""

    def trailed(self, robot: Robot) -> str:
        """The part that leaves the trail."""
        roles = robot.roles
        return self.focus or (roles.get("tip") or roles.get("poles") or roles["torso"])[-1]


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
    if shot.camera != "default":
        angles = ANGLES[shot.camera]
    elif "poles" in robot.roles and np.ptp(parts[..., 0], axis=0).max() < 1e-3 < np.ptp(parts[..., 1]):
        angles = ANGLES["front"]  # its rail runs along y
    elif flat or np.ptp(parts[..., 1]) < 0.02 * robot.size:
        angles = ANGLES["top" if flat else "side"]
    else:
        angles = ANGLES["angled"] if robot.freedoms else OVER_A_TABLE
    if shot.focus:
        return CameraPath(*angles, 1.1 * robot.size / shot.zoom, ep.pos(shot.focus))
    if not robot.freedoms:
        points = np.concatenate([parts.reshape(-1, 3), [part.home for part in robot.parts]])
        centre = (points.max(0) + points.min(0)) / 2
        distance = _distance_to_fit(points - centre, 0.5 * robot.size, angles, shot)
        return CameraPath(*angles, distance / shot.zoom, np.tile(centre, (len(ep), 1)))
    reach = max(round(SMOOTHING_SECONDS / ep.dt / 2), 1)
    padded = np.pad(ep.com_pos, ((reach, reach), (0, 0)), "edge")
    look_at = np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1, axis=0).mean(2)
    top = float(parts[..., 2].max()) + 0.25 * robot.size
    look_at[:, 2] = 0.0 if flat else 0.47 * top
    fit = _distance_to_fit(parts - look_at[:, None], 0.27 * robot.size, angles, shot)
    return CameraPath(*angles, max(1.75 * robot.size, 1.65 * top, fit) / shot.zoom, look_at)


def _distance_to_fit(offsets: np.ndarray, radius: float, angles: tuple[int, int], shot: Shot) -> float:
    """From how far a ball of `radius` at each offset from the point looked at is wholly in frame."""
    azimuth, elevation = np.radians(angles)
    right = np.array([np.sin(azimuth), -np.cos(azimuth), 0])
    ahead = np.array([-right[1] * np.cos(elevation), right[0] * np.cos(elevation), np.sin(elevation)])
    slope = np.tan(np.radians(FIELD_OF_VIEW / 2))
    edges = ((np.cross(right, ahead), slope), (right, slope * shot.size[0] / shot.size[1]))
    return max(
        float(((np.abs(offsets @ axis) + radius * np.hypot(1, slope)) / slope - offsets @ ahead).max())
        for axis, slope in edges
    )
