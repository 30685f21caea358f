"""Draws a reward file's sketch. One confined job runs the file, and another, which never sees it, draws."""

from pathlib import Path
from typing import cast

import numpy as np

from p2p.envs.robot import Robot
from p2p.envs.shot import Camera, Shot
from p2p.training.results import TRAJECTORY, JobResult
from p2p.workers.client import JobClient
from p2p.workers.render_client import RenderClient, Take

PICTURE = "sketch.jpg"
MOST_DRAWN = 15
"""Of more keyframes than this, an even sample is drawn."""
SIZE = (310, 330)


class PosedSketch(JobResult):
    seconds: float
    keyframe_times: list[float]
    problems: list[str]

    @property
    def drawn_times(self) -> list[float]:
        times = self.keyframe_times
        return [times[i] for i in np.linspace(0, len(times) - 1, min(len(times), MOST_DRAWN), dtype=int)]


class DrawnSketch(PosedSketch):
    picture: Path | None
    """A JPEG of the keyframes. None if nothing can draw on this machine."""


def draw_sketch(
    jobs: JobClient, renders: RenderClient, source: str, folder: Path, beside: Path | None = None
) -> DrawnSketch:
    """Leaves the picture and the motion's trajectory in `folder`. A fault in the file is a `JobFailed`."""
    posed = jobs.run(PosedSketch, "p2p.workers.sketch:main", {"reward": source}, folder, cores=0)
    picture = None
    if renders.back_end and (stills := posed.drawn_times):
        shot, cameras = _views(jobs.env.describe())
        sheet = renders.poses(folder, Take(folder / TRAJECTORY, 0), shot, cameras, stills, beside)
        picture = sheet.replace(folder / PICTURE)
    return DrawnSketch(**vars(posed), picture=picture)


def draw_robot(jobs: JobClient, renders: RenderClient, folder: Path) -> Path:
    """A JPEG of it as an episode starts, from two sides, with its roles labelled."""
    robot = jobs.env.describe()
    jobs.evaluate(folder, "do-nothing", [0], robot.dt)
    shot, front = (
        Shot(size=(800, 500), overlays=(), labelled=True),
        "front" if "y" in robot.freedoms else "top",
    )
    return renders.poses(folder, Take(folder / TRAJECTORY, 0), shot, ["angled", cast(Camera, front)], [0.0])


def _views(robot: Robot) -> tuple[Shot, list[Camera]]:
    """Closer than a film's, where the robot leaves room for that."""
    if not robot.freedoms:
        return Shot(size=SIZE, zoom=1.3), ["default"] if "poles" in robot.roles else ["side", "top"]
    shot = Shot(size=SIZE, zoom=1.1 if robot.standing_height > robot.size / 2 else 1.0)
    return shot, ["side", "front"] if "roll" in robot.freedoms else ["default"]
