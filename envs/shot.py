"""What to show of an episode, on any simulator, and where to put the camera for it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from p2p.envs.arm import has_arm
from p2p.envs.hands import hand_at, hands_of
from p2p.envs.robot import Joint, Robot
from p2p.envs.trajectory import Episode

Camera = Literal["default", "side", "other_side", "front", "behind", "top", "angled"]
Overlay = Literal["facing", "trail", "metres", "start", "contacts", "joint_angles", "commands"]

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
BESIDE_A_HAND, OVER_A_PALM = (130, -22), (150, -42)
"""Low enough to show that an object is off the floor; or, for a hand that is held out, what lies in it."""
FIELD_OF_VIEW = 45.0
"""Vertical, in degrees."""
SMOOTHING_SECONDS, TRAIL_SECONDS = 0.4, 2.0
BODY_RADIUS, SLACK = 0.65, 0.25
"""In robot sizes: how far it reaches from its centre of mass, and rises or sinks before a camera follows."""
START_RADIUS = 0.25
"""Of the ring where it started, in robot sizes."""
WORKSPACE_POSES = 512
SKY = (0.93, 0.95, 0.98)


@dataclass(frozen=True)
class Shot:
    camera: Camera = "default"
    focus: str = ""
    """A part to follow closely, in place of the whole robot."""
    zoom: float = 1.0
    overlays: tuple[Overlay, ...] = ("start",)
    size: tuple[int, int] = (480, 360)
    solids: bool = False
    """Also draw the robot's collision shapes, which Isaac Lab hides."""
    for_policy: bool = False
    """Frame each picture by the robot's description and that frame's state alone, with no focus or zoom."""
    labelled: bool = False
    """Name the parts that have a role."""
    close_up: tuple[float, float] | None = None
    """Come as near as shows the whole robot and the floor between these times, whatever it does at others."""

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


def start_ring(ep: Episode, shot: Shot) -> np.ndarray:
    """(points, 3): a closed ring on the floor where the robot started, or no points. A policy sees none."""
    if "start" not in shot.overlays or shot.for_policy or not ep.robot.freedoms:
        return np.zeros((0, 3))
    angles, centre = np.linspace(0, 2 * np.pi, 25), ep.com_pos[0].astype(float)
    centre[2] = ep.root_pos[0, 2] - ep.height()[0]
    return centre + START_RADIUS * ep.robot.size * np.stack([np.cos(angles), np.sin(angles), 0 * angles], 1)


def camera_path(ep: Episode, shot: Shot) -> CameraPath:
    """Tracks the robot along the floor but not up and down, so that a jump looks like one."""
    if shot.for_policy:
        return _policy_path(ep, shot)
    robot, parts = ep.robot, ep.part_pos
    flat = np.ptp(parts[..., 2]) < 0.02 * robot.size
    if handled := handled_parts(robot):
        return _handling_path(ep, shot, handled)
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
    ground = np.pad(ep.root_pos[:, 2] - ep.height(), reach, "edge")
    ground = np.lib.stride_tricks.sliding_window_view(ground, 2 * reach + 1).mean(1)
    if shot.close_up:
        frames = slice(round(shot.close_up[0] / ep.dt), round(shot.close_up[1] / ep.dt) + 1)
        middle = (parts[frames, :, 2] - ground[frames, None]).max() / 2
        look_at[:, 2] = ground + middle
        points = np.concatenate([(parts - look_at[:, None])[frames].reshape(-1, 3), [(0, 0, -middle)]])
        return CameraPath(
            *angles, _distance_to_fit(points, 0.23 * robot.size, angles, shot) / shot.zoom, look_at
        )
    top = float((parts[..., 2] - ground[:, None]).max()) + 0.25 * robot.size
    look_at[:, 2] = ground + (0.0 if flat else 0.47 * top)
    fit = _distance_to_fit(parts - look_at[:, None], 0.27 * robot.size, angles, shot)
    return CameraPath(*angles, max(1.75 * robot.size, 1.65 * top, fit) / shot.zoom, look_at)


def handled_parts(robot: Robot) -> list[str]:
    """The objects that a fixed robot's hands could move. Its pictures are of those and the hands."""
    movable = [*robot.loose, *(joint.moves for joint in robot.object_joints)]
    return movable if "grippers" in robot.roles and not robot.freedoms else []


def detail_size(robot: Robot) -> float:
    """The length, in m, by which marks and close-ups are scaled."""
    return min(robot.size, 2.5 * hands_of(robot)[0].reach) if handled_parts(robot) else robot.size


def _handling_path(ep: Episode, shot: Shot, handled: list[str]) -> CameraPath:
    """A still camera on the main hand and its load, and on any other hand or object that moves."""
    robot, size = ep.robot, detail_size(ep.robot)
    load = robot.roles.get("load", handled)[0]
    hand = hand_at(robot, load)
    angles = ANGLES.get(shot.camera) or (OVER_A_PALM if hand.along[2] > 0.5 else BESIDE_A_HAND)
    one_arm = len(robot.roles["palms"]) == 1 and has_arm(robot, hand.palm)
    if shot.camera not in ANGLES and one_arm and hand.centre[0] < robot.part("torso").home[0] - size:
        angles = angles[0] - 180, angles[1]  # it reaches toward -x, and would hide its load
    if shot.focus:
        return CameraPath(*angles, 1.5 * size / shot.zoom, ep.pos(shot.focus))
    others = (
        name for name in (*handled, *robot.roles["palms"]) if np.ptp(ep.pos(name), axis=0).max() > size / 10
    )
    names = [hand.palm, *hand.tips, load, *others]
    names += robot.roles.get("target", ()) if has_arm(robot, hand.palm) else ()
    points = (ep.window(*shot.close_up) if shot.close_up else ep).part_pos[:, robot.index(*names)]
    # One that is thrown out of sight must not shrink the hand to a dot.
    points = points.reshape(-1, 3).clip(hand.centre - robot.size, hand.centre + robot.size)
    centre = (points.max(0) + points.min(0)) / 2
    distance = _distance_to_fit(points - centre, 0.35 * size, angles, shot)
    return CameraPath(*angles, distance / shot.zoom, np.tile(centre, (len(ep), 1)))


def _policy_path(ep: Episode, shot: Shot) -> CameraPath:
    """A camera fitted to the episode would show its outcome in the first picture, and cannot be had live."""
    robot = ep.robot
    if not robot.freedoms:
        angles, distance, centre = _fixed_view(robot.to_json(), shot)
        return CameraPath(*angles, distance, np.tile(centre, (len(ep), 1)))
    usual = "top" if "z" not in robot.freedoms else "side" if "y" not in robot.freedoms else "angled"
    angles = ANGLES[usual if shot.camera == "default" else shot.camera]
    heights = [part.home[2] for part in robot.parts if part.name not in robot.objects]
    slack, look_at = SLACK * robot.size * ("z" in robot.freedoms), ep.com_pos.astype(float)
    look_at[:, 2] = np.clip((min(heights) + max(heights)) / 2, look_at[:, 2] - slack, look_at[:, 2] + slack)
    distance = _distance_to_fit(np.zeros((1, 3)), BODY_RADIUS * robot.size + slack, angles, shot)
    return CameraPath(*angles, distance, look_at)


@lru_cache(32)
def _fixed_view(described: str, shot: Shot) -> tuple[tuple[int, int], float, np.ndarray]:
    """Takes in all that the robot can reach. Cached by its JSON, as the live view asks at every frame."""
    points = _workspace(robot := Robot.from_json(described))
    angles = _facing(points, robot) if shot.camera == "default" else ANGLES[shot.camera]
    centre = (points.max(0) + points.min(0)) / 2
    # A pole's far end is half its length from its centre. An arm has parts all along it.
    margin = (0.5 if "poles" in robot.roles else 0.2) * robot.size
    return angles, _distance_to_fit(points - centre, margin, angles, shot), centre


def _workspace(robot: Robot) -> np.ndarray:
    """(points, 3): where a fixed robot's parts are, in a fixed sample of poses that its joints allow."""
    parents = {part.name: part.parent for part in robot.parts if part.kind == "body"}
    random, moves = np.random.default_rng(0), {}
    for joint in robot.joints:
        free = np.pi if joint.kind == "hinge" else robot.size
        low, high = joint.limits or (joint.home - free, joint.home + free)
        moves[joint] = low + (high - low) * random.random((WORKSPACE_POSES, 1)) - joint.home
    found = [np.array([part.home for part in robot.parts])]
    for part in robot.parts:
        points, body = (
            np.tile(part.home, (WORKSPACE_POSES, 1)),
            part.name if part.kind == "body" else part.parent,
        )
        while body:  # from the part to the base, so that each joint is still where it is at home
            for joint in (joint for joint in reversed(robot.joints) if joint.moves == body):
                points = _moved(points, joint, moves[joint])
            body = parents.get(body, "")
        found.append(points)
    return np.concatenate(found)


def _moved(points: np.ndarray, joint: Joint, by: np.ndarray) -> np.ndarray:
    axis, arm = np.array(joint.axis), points - joint.anchor
    if joint.kind == "slide":
        return points + by * axis
    across = np.cross(axis, arm)
    return points + np.sin(by) * across + (1 - np.cos(by)) * np.cross(axis, across)


def _facing(points: np.ndarray, robot: Robot) -> tuple[int, int]:
    """Square on to the plane that the points lie in, if they lie in one."""
    x, y, z = np.ptp(points, axis=0) < 0.02 * robot.size
    return ANGLES["top" if z else "side" if y else "front"] if x or y or z else OVER_A_TABLE


def project(points: np.ndarray, path: CameraPath, frame: int, shot: Shot) -> np.ndarray:
    """(points, 2): where they are in that frame's picture, in pixels from its top left corner."""
    (right, ahead), offsets = _axes(path.azimuth, path.elevation), points - path.look_at[frame]
    scale = shot.size[1] / 2 / np.tan(np.radians(FIELD_OF_VIEW / 2)) / (path.distance + offsets @ ahead)
    return np.array(shot.size) / 2 + scale[:, None] * (offsets @ np.array([right, np.cross(ahead, right)]).T)


def _axes(azimuth: float, elevation: float) -> tuple[np.ndarray, np.ndarray]:
    """A camera's right, and the way that it looks."""
    turn, tilt = np.radians([azimuth, elevation])
    right = np.array([np.sin(turn), -np.cos(turn), 0])
    return right, np.array([-right[1] * np.cos(tilt), right[0] * np.cos(tilt), np.sin(tilt)])


def _distance_to_fit(offsets: np.ndarray, radius: float, angles: tuple[int, int], shot: Shot) -> float:
    """From how far a ball of `radius` at each offset from the point looked at is wholly in frame."""
    right, ahead = _axes(*angles)
    slope = np.tan(np.radians(FIELD_OF_VIEW / 2))
    edges = ((np.cross(right, ahead), slope), (right, slope * shot.size[0] / shot.size[1]))
    return max(
        float(((np.abs(offsets @ axis) + radius * np.hypot(1, slope)) / slope - offsets @ ahead).max())
        for axis, slope in edges
    )
