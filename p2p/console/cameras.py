"""The console's pictures: of the live robot, and of every step of stored episodes."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from PIL import Image

from p2p.console.jobs.filming import VIEWS
from p2p.console.pipe import Pipe
from p2p.envs.robot import Robot
from p2p.envs.shot import Camera
from p2p.errors import InputError
from p2p.runner.recording import Frame
from p2p.scheduler.job import Job, Profile
from p2p.workers.client import JobClient
from p2p.workers.render_client import INSTALL, RenderClient

LIVE_SIZE, FILM_SIZE = (512, 384), (384, 288)
CAMERAS = ("main", "second")
STALL_SECONDS = 120
FOR_POLICY = "for-policy"
"""Marks a folder of videos as fit for a dataset. In older stores each is framed by its whole episode."""


def film_name(episode: int, camera: str) -> str:
    return f"{episode}-{camera}.mp4"


def _profile(jobs: JobClient, renders: RenderClient, *read: Path) -> Profile:
    if renders.back_end is None:
        raise InputError(INSTALL)
    variables = {"MUJOCO_GL": renders.back_end}
    return Profile((*read, *jobs.env.files), stall_seconds=STALL_SECONDS, gl=True, env=variables)


class Viewfinder:
    """Draws single frames, in a rendering job that stays until `close`."""

    def __init__(self, jobs: JobClient, renders: RenderClient) -> None:
        self._jobs, self._renders = jobs, renders
        self._line: Pipe | None = None

    def picture(
        self, frame: Frame, view: Camera = "default", size: tuple[int, int] = FILM_SIZE
    ) -> Image.Image:
        """By default, what a dataset's main camera shows of this frame."""
        if self._line is None:
            self._line = Pipe(
                self._jobs, "p2p.console.jobs.filming:live", {}, _profile(self._jobs, self._renders)
            )
        question = frame | {"shot": np.array([VIEWS.index(view), *size])}
        return Image.frombytes("RGB", size, self._line.ask(question, 3 * size[0] * size[1]))

    def close(self) -> None:
        if self._line:
            self._line.close()


def film(
    jobs: JobClient,
    renders: RenderClient,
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
    profile = _profile(jobs, renders, trajectory)
    job = Job(folder, "p2p.console.jobs.filming:steps", spec | {"env": asdict(jobs.env)}, profile, cores=0)
    jobs.complete(job, on_metric=lambda metric: on_pictures(metric["pictures"]))
    (folder / FOR_POLICY).touch()
