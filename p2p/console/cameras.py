"""The console's pictures: of the live robot, and of every step of stored episodes."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from PIL import Image

from p2p.console.recording import Frame
from p2p.envs.robot import Robot
from p2p.envs.shot import Camera
from p2p.errors import InputError
from p2p.jobs.filming import VIEWS
from p2p.jobs.lab import Lab
from p2p.jobs.line import Line
from p2p.jobs.studio import INSTALL, Studio
from p2p.scheduler.job import Job, Profile

LIVE_SIZE, FILM_SIZE = (512, 384), (384, 288)
CAMERAS = ("main", "second")
STALL_SECONDS = 120
FOR_POLICY = "for-policy"
"""Marks a folder of videos as fit for a dataset. In older stores each is framed by its whole episode."""


def film_name(episode: int, camera: str) -> str:
    return f"{episode}-{camera}.mp4"


def _profile(lab: Lab, studio: Studio, *read: Path) -> Profile:
    if studio.back_end is None:
        raise InputError(INSTALL)
    variables = {"MUJOCO_GL": studio.back_end}
    return Profile((*read, *lab.env.files), stall_seconds=STALL_SECONDS, gl=True, env=variables)


class Viewfinder:
    """Draws single frames, in a rendering job that stays until `close`."""

    def __init__(self, lab: Lab, studio: Studio) -> None:
        self._lab, self._studio = lab, studio
        self._line: Line | None = None

    def picture(
        self, frame: Frame, view: Camera = "default", size: tuple[int, int] = FILM_SIZE
    ) -> Image.Image:
        """By default, what a dataset's main camera shows of this frame."""
        if self._line is None:
            self._line = Line(self._lab, "filming:live", {}, _profile(self._lab, self._studio))
        question = frame | {"shot": np.array([VIEWS.index(view), *size])}
        return Image.frombytes("RGB", size, self._line.ask(question, 3 * size[0] * size[1]))

    def close(self) -> None:
        if self._line:
            self._line.close()


def film(
    lab: Lab,
    studio: Studio,
    robot: Robot,
    trajectory: Path,
    episodes: Sequence[int],
    folder: Path,
    on_pictures: Callable[[int], None],
) -> None:
    """Writes a video for each episode and camera. `on_pictures` is told how many have been drawn so far."""
    views = dict(
        zip(CAMERAS, ("default", "front" if robot.feet and "y" in robot.freedoms else "angled"), strict=True)
    )
    spec = {"trajectory": trajectory, "episodes": list(episodes), "cameras": views, "size": FILM_SIZE}
    profile = _profile(lab, studio, trajectory)
    job = Job(folder, "p2p.jobs.filming:steps", spec | {"env": asdict(lab.env)}, profile, cores=0)
    lab.complete(job, on_metric=lambda metric: on_pictures(metric["pictures"]))
    (folder / FOR_POLICY).touch()
