"""What is drawn over the renderer's picture: squares on the floor, targets, and the judge's overlays."""

import math

import numpy as np
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation

from p2p.envs.isaac.stage import Picture
from p2p.envs.shot import FIELD_OF_VIEW, TRAIL_SECONDS, CameraPath, Shot
from p2p.envs.trajectory import Episode
from p2p.envs.video import INK, SMALL_FONT

FACING, TRAIL, CONTACT, TARGET = (230, 25, 25), (25, 90, 242), (0, 204, 50), (200, 30, 200)
SQUARES = np.array([(175, 184, 194), (196, 203, 212), (186, 194, 203)], np.float32)
"""Dark, light, and their mean for where they would be too small to tell apart."""
SQUARE = 0.5


class Lens:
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


def chequer(picture: Picture, lens: Lens, floor: float) -> np.ndarray:
    """Half-metre squares under the renderer's shadows. On a plain floor, a moving camera hides all travel."""
    depth = np.nan_to_num(picture.depth, posinf=0)
    x, y, z = (lens.coordinate(axis, depth) for axis in range(3))
    ground = (depth > 0) & (np.abs(z - floor) < 0.002 * (1 + depth)) & ~picture.robot
    if not ground.any():
        return picture.rgb
    light = picture.rgb[..., 1]
    shade = np.minimum(light / np.float32(max(np.percentile(light[ground][::97], 80), 1)), 1)
    square = (np.floor(x / SQUARE) + np.floor(y / SQUARE)).astype(np.int32) & 1
    square[depth > 6 * lens.distance] = 2
    painted = (SQUARES.take(square, axis=0) * shade[..., None]).astype(np.uint8)
    return np.where(ground[..., None], painted, picture.rgb)


def annotate(image: Image.Image, lens: Lens, ep: Episode, frame: int, shot: Shot, floor: float) -> None:
    pen, robot = ImageDraw.Draw(image), ep.robot
    sites = [part.name for part in robot.parts if part.kind == "site"]
    for place in lens.pixels(ep.part_pos[frame, robot.index(*sites)]):
        pen.circle(place, 7, outline=TARGET, width=3)
    if "metres" in shot.overlays and robot.freedoms:
        (x, y, _), size = lens.target, robot.size
        for metre in range(math.ceil(x - size), math.floor(x + size) + 1):
            for place in lens.pixels(np.array([metre, y - 0.42 * size, floor])):
                pen.circle(place, 3, INK)
                pen.text((place[0] + 5, place[1]), f"{metre} m", INK, SMALL_FONT)
    if "trail" in shot.overlays:
        first = max(frame - round(TRAIL_SECONDS / ep.dt), 0)
        pen.line(lens.pixels(ep.pos(shot.trailed(robot))[first : frame + 1]), TRAIL, 3)
    if "contacts" in shot.overlays:
        touching = ep.contact[frame] | ep.grazed[frame]
        for place in lens.pixels(ep.part_pos[frame, touching]):
            pen.circle(place, 7, CONTACT)
    if "facing" in shot.overlays and robot.freedoms:
        arrow = np.array([(0, 0, 0), (1, 0, 0), (0.85, 0.06, 0.06), (0.85, -0.06, -0.06), (1, 0, 0)])
        turn = Rotation.from_quat(ep.root_quat[frame].copy(), scalar_first=True)
        pen.line(lens.pixels(ep.pos("torso")[frame] + turn.apply(0.55 * robot.size * arrow)), FACING, 4)
