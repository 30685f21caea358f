"""Draws stored states with Isaac Lab's renderer, checks that they show the robot, and adds overlays."""

import math
from typing import ClassVar
from weakref import WeakSet

import numpy as np
import torch
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation

from p2p.envs.isaac.kinematics import Bodies, write_state
from p2p.envs.isaac.scene_camera import CameraScene, Picture
from p2p.envs.isaac.tasks import TaskInfo
from p2p.envs.shot import FIELD_OF_VIEW, TRAIL_SECONDS, CameraPath, Shot, camera_path, start_ring
from p2p.envs.simulator import RobotNotVisible
from p2p.envs.trajectory import Episode
from p2p.envs.video import INK, SMALL_FONT, stamp

LEAST_PIXELS = 2e-4
"""As a share of the picture: 6 by 6 pixels of a video."""
MOST_HIDDEN = 0.1
"""As a share of the pictures so far. A robot may pass behind something."""


class IsaacRenderer:
    """See `p2p.envs.simulator.Renderer`. Films that are shown side by side take turns on one scene."""

    _shared: ClassVar[dict[str, tuple[CameraScene, Bodies]]] = {}
    _open: ClassVar[WeakSet["IsaacRenderer"]] = WeakSet()

    def __init__(self, info: TaskInfo, ep: Episode, shot: Shot) -> None:
        self._info, self._ep, self._shot, self._path = info, ep, shot, camera_path(ep, shot)
        self._drawn = self._hidden = 0
        # A stored state is the origin and heading, qpos, qvel and, if the task has several, its variant.
        state, qpos, qvel = (ep.arrays[name][0] for name in ("sim_state", "qpos", "qvel"))
        self._variant = int(state[4 + len(qpos) + len(qvel) :].sum())
        self._open.add(self)

    def _view(self) -> tuple[CameraScene, Bodies]:
        info, shot = self._info, self._shot
        key = repr((info.id, info.kwargs, tuple(shot.size), shot.solids))
        view = self._shared[key][0] if key in self._shared else None
        if not (view and view.open and self._variant in view.variants):
            wanted = {film._variant for film in self._open if film._info == info} | {self._variant}
            view = CameraScene(info.id, info.kwargs, shot, sorted(wanted))
            self._shared[key] = view, Bodies(view.env, info.layout)
        return self._shared[key]

    def draw(self, frame: int) -> np.ndarray:
        (view, bodies), arrays = self._view(), self._ep.arrays
        state, qpos, qvel = (
            torch.tensor(arrays[name][frame, None], dtype=torch.float32)
            for name in ("sim_state", "qpos", "qvel")
        )
        scene, row = view.env.scene, view.variants.index(self._variant)
        if scene.terrain and scene.terrain.cfg.terrain_type != "plane":  # all the envs share one landscape
            scene.env_origins[:] = state[:, :3]
        bodies.set_heading(state[:, 3].repeat(len(view.variants)))
        write_state(bodies, torch.tensor([row]), qpos, qvel)
        camera = Pinhole(self._path, frame, self._shot.size)
        ends = Rotation.from_rotvec([0, 0, float(state[0, 3])]).apply([camera.eye, camera.target])
        eye, target = ends + scene.env_origins[row].numpy()
        picture = view.capture(eye, target, row)
        self._drawn += 1
        self._hidden += picture.robot.mean() < LEAST_PIXELS
        # What happens later in an episode must not change how a policy's pictures are drawn.
        checked = self._drawn == 1 or not self._shot.for_policy
        on_object = self._shot.focus and self._ep.robot.part(self._shot.focus).name in self._ep.robot.objects
        if checked and not on_object and self._hidden > MOST_HIDDEN * self._drawn:
            raise RobotNotVisible(f"The robot cannot be seen at {frame * self._ep.dt:.2f} s.")
        floor = self._info.layout.floor
        image = Image.fromarray(paint_floor(picture, camera, floor))
        mark_start(image, camera, self._ep, self._shot, floor, picture.robot)
        annotate(image, camera, self._ep, frame, self._shot, floor)
        if self._info.stand_in:
            stamp(image, (8, image.height - 8), "stand-in model", "lb")
        return np.asarray(image)

    def close(self) -> None:
        """The scene stays for the next film."""
        self._open.discard(self)


FACING, TRAIL, CONTACT, TARGET = (230, 25, 25), (25, 90, 242), (0, 204, 50), (200, 30, 200)
START = (255, 115, 0)
SQUARES = np.array([(175, 184, 194), (196, 203, 212), (186, 194, 203)], np.float32)
"""Dark, light, and their mean for where they would be too small to tell apart."""
SQUARE = 0.5


class Pinhole:
    """A pinhole camera, in the episode's frame."""

    def __init__(self, path: CameraPath, frame: int, size: tuple[int, int]) -> None:
        azimuth, elevation = np.radians([path.azimuth, path.elevation])
        right = np.array([np.sin(azimuth), -np.cos(azimuth), 0])
        ahead = np.array([-right[1] * np.cos(elevation), right[0] * np.cos(elevation), np.sin(elevation)])
        self.target = path.look_at[frame].astype(float)
        self.eye, self.distance = self.target - path.distance * ahead, path.distance
        self.axes, self.size = np.array([right, np.cross(ahead, right), ahead]), size
        self.focal = size[1] / 2 / math.tan(math.radians(FIELD_OF_VIEW / 2))

    def pixels(self, points: np.ndarray) -> list[tuple[float, float]]:
        """Of those that are in front of it."""
        seen = (np.reshape(points, (-1, 3)) - self.eye) @ self.axes.T
        seen = seen[seen[:, 2] > 1e-3]
        return list(map(tuple, self.focal * seen[:, :2] / seen[:, 2:] + np.divide(self.size, 2)))

    def coordinate(self, axis: int, depth: np.ndarray) -> np.ndarray:
        """Of the point that each pixel shows."""
        across, down = (
            (np.arange(side, dtype=np.float32) + 0.5 - side / 2) / self.focal for side in self.size
        )
        right, below, ahead = self.axes[:, axis].tolist()
        return float(self.eye[axis]) + depth * (right * across + (below * down + ahead)[:, None])


def paint_floor(picture: Picture, camera: Pinhole, floor: float) -> np.ndarray:
    """Half-metre squares under the renderer's shadows. On a plain floor, a moving camera hides all travel."""
    depth = np.nan_to_num(picture.depth, posinf=0)
    x, y, z = (camera.coordinate(axis, depth) for axis in range(3))
    ground = (depth > 0) & (np.abs(z - floor) < 0.002 * (1 + depth)) & ~picture.robot
    if not ground.any():
        return picture.rgb
    light = picture.rgb[..., 1]
    shade = np.minimum(light / np.float32(max(np.percentile(light[ground][::97], 80), 1)), 1)
    square = (np.floor(x / SQUARE) + np.floor(y / SQUARE)).astype(np.int32) & 1
    square[depth > 6 * camera.distance] = 2
    painted = (SQUARES.take(square, axis=0) * shade[..., None]).astype(np.uint8)
    return np.where(ground[..., None], painted, picture.rgb)


def mark_start(
    image: Image.Image, camera: Pinhole, ep: Episode, shot: Shot, floor: float, robot_mask: np.ndarray
) -> None:
    """The ring lies on the floor, so the robot is pasted back over it."""
    if len(ring := start_ring(ep, shot)):
        if not ep.robot.on_terrain:
            ring[:, 2] = floor
        unmarked = image.copy()
        ImageDraw.Draw(image).line(camera.pixels(ring), START, 3)
        image.paste(unmarked, mask=Image.fromarray(robot_mask))


def annotate(image: Image.Image, camera: Pinhole, ep: Episode, frame: int, shot: Shot, floor: float) -> None:
    pen, robot = ImageDraw.Draw(image), ep.robot
    sites = [part.name for part in robot.parts if part.kind == "site"]
    for place in camera.pixels(ep.part_pos[frame, robot.index(*sites)]):
        pen.circle(place, 7, outline=TARGET, width=3)
    if "metres" in shot.overlays and robot.freedoms:
        (x, y, _), size = camera.target, robot.size
        if robot.on_terrain:
            floor = float(ep.root_pos[frame, 2] - ep.height()[frame])
        for metre in range(math.ceil(x - size), math.floor(x + size) + 1):
            for place in camera.pixels(np.array([metre, y - 0.42 * size, floor])):
                pen.circle(place, 3, INK)
                pen.text((place[0] + 5, place[1]), f"{metre} m", INK, SMALL_FONT)
    if "trail" in shot.overlays:
        first = max(frame - round(TRAIL_SECONDS / ep.dt), 0)
        pen.line(camera.pixels(ep.pos(shot.trailed(robot))[first : frame + 1]), TRAIL, 3)
    if "contacts" in shot.overlays:
        touching = ep.contact[frame] | ep.grazed[frame]
        for place in camera.pixels(ep.part_pos[frame, touching]):
            pen.circle(place, 7, CONTACT)
    if "facing" in shot.overlays and robot.freedoms:
        arrow = np.array([(0, 0, 0), (1, 0, 0), (0.85, 0.06, 0.06), (0.85, -0.06, -0.06), (1, 0, 0)])
        turn = Rotation.from_quat(ep.root_quat[frame].copy(), scalar_first=True)
        pen.line(camera.pixels(ep.pos("torso")[frame] + turn.apply(0.55 * robot.size * arrow)), FACING, 4)
