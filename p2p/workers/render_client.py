"""Submits render jobs from the controller, with an OpenGL back end that it has found to work."""

import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from p2p.envs.shot import Camera, Shot
from p2p.scheduler.job import Job, Profile, Scheduler
from p2p.workers.client import WITHOUT_TORCH, JobClient

BACK_ENDS = ("cgl", "glfw") if sys.platform == "darwin" else ("egl", "osmesa", "glfw")
INSTALL = (
    "No OpenGL back end works, so there is no video. On Debian or Ubuntu, run "
    "`sudo apt install libegl1 libegl-mesa0 libgl1-mesa-dri`; on Fedora, `sudo dnf install mesa-libEGL "
    "mesa-dri-drivers`. If MUJOCO_GL is set to `disable`, unset it."
)
RENDER_SECONDS = 600
PRELOAD = () if sys.platform == "darwin" else WITHOUT_TORCH
"""On macOS, a process that was forked after MuJoCo loaded the window system cannot be trusted to draw."""


class NoRenderer(Exception):
    def __init__(self) -> None:
        super().__init__(INSTALL)


@dataclass(frozen=True)
class Take:
    """One stored episode."""

    trajectory: Path
    episode: int
    title: str = ""


def find_back_end(scheduler: Scheduler) -> str | None:
    """The first that draws, starting with MUJOCO_GL's. Each is tried in a process of its own: some crash."""
    chosen = os.environ.get("MUJOCO_GL", "").strip().lower()
    if chosen in ("disable", "disabled", "off", "false", "0"):
        return None
    for back_end in dict.fromkeys(filter(None, (chosen, *BACK_ENDS))):
        with tempfile.TemporaryDirectory(prefix="p2p-") as scratch:
            job = Job(Path(scratch), "p2p.workers.render:probe", {}, _profile(back_end), 0, PRELOAD)
            if scheduler.submit(job).result().status == "done":
                return back_end
    return None


def _profile(back_end: str, *read: Path) -> Profile:
    return Profile(read, seconds=RENDER_SECONDS, gl=True, env={"MUJOCO_GL": back_end})


class RenderClient:
    """Several takes appear side by side, after any reference image or video that is given as `beside`.

    Raises `NoRenderer` if nothing can draw.
    """

    def __init__(self, jobs: JobClient) -> None:
        self._jobs = jobs

    @cached_property
    def back_end(self) -> str | None:
        """What draws: an OpenGL back end, or a simulator that needs none. None if nothing can."""
        simulator = self._jobs.env.backend
        return find_back_end(self._jobs.scheduler) if simulator.opengl else simulator.name

    def video(
        self,
        folder: Path,
        takes: Sequence[Take],
        shot: Shot,
        start: float = 0.0,
        end: float | None = None,
        slowdown: float = 1.0,
        beside: Path | None = None,
    ) -> Path:
        return self._render(
            folder, takes, shot, beside, stills=None, start=start, end=end, slowdown=slowdown
        )[0]

    def sheets(
        self,
        folder: Path,
        takes: Sequence[Take],
        shot: Shot,
        stills: Sequence[float],
        beside: Path | None = None,
    ) -> list[Path]:
        """`stills` are times in seconds."""
        return self._render(folder, takes, shot, beside, stills=stills)

    def poses(
        self,
        folder: Path,
        take: Take,
        shot: Shot,
        cameras: Sequence[Camera],
        stills: Sequence[float],
        beside: Path | None = None,
    ) -> Path:
        """One sheet, with each of `stills` seen from every camera."""
        return self._render(folder, [take], shot, beside, stills=stills, cameras=cameras)[0]

    def _render(
        self, folder: Path, takes: Sequence[Take], shot: Shot, beside: Path | None, **what: object
    ) -> list[Path]:
        if self.back_end is None:
            raise NoRenderer
        env = self._jobs.env
        spec = {"env": asdict(env), "takes": [asdict(take) for take in takes], "shot": asdict(shot), **what}
        spec["beside"], read = beside, [*(take.trajectory for take in takes), *env.files]
        profile = _profile(self.back_end, *read, *filter(None, [beside]))
        result = self._jobs.complete(Job(folder, "p2p.workers.render:main", spec, profile, 0, PRELOAD))
        return [folder / name for name in result["files"]]
