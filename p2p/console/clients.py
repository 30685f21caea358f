"""Starts the console's `jobs` and talks to them: a pipe to one that stays, single frames, and videos."""

import os
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from safetensors.numpy import save

from p2p.console.jobs import ANSWERS, QUESTIONS, VIEWS
from p2p.envs.catalog import Env
from p2p.envs.robot import Robot
from p2p.envs.shot import Camera
from p2p.errors import InputError
from p2p.runner.episodes import Frame
from p2p.scheduler.job import Job, OnMetric, Pending, Profile, Scheduler
from p2p.training.results import Update
from p2p.workers.client import JobClient
from p2p.workers.errors import JobCancelled, JobFailed, explain
from p2p.workers.render_client import INSTALL, RenderClient

POLL_SECONDS, ENDING_SECONDS = 0.05, 5.0
LIVE_SIZE, FILM_SIZE = (512, 384), (384, 288)
CAMERAS = ("main", "second")
STALL_SECONDS = 120
FOR_POLICY = "for-policy"
"""Marks videos as fit for a dataset. In unmarked ones, from older stores, framing depends on later frames."""


class TaskJobs(JobClient):
    """The jobs of one background task, which can be ended without ending the scheduler's others."""

    def __init__(self, scheduler: Scheduler, env: Env) -> None:
        super().__init__(scheduler, env)
        self._own: list[Pending] = []
        self._cancelled = threading.Event()

    def submit(
        self, job: Job, on_update: Callable[[Update], None] | None = None, on_metric: OnMetric | None = None
    ) -> Pending:
        self.require_wanted()
        self._own.append(handle := super().submit(job, on_update, on_metric))
        if self._cancelled.is_set():
            handle.cancel()
        return handle

    def cancel(self) -> None:
        self._cancelled.set()
        for handle in self._own:
            handle.cancel()

    def require_wanted(self) -> None:
        if self._cancelled.is_set():
            raise JobCancelled


class Pipe:
    """Two named pipes to a long-lived job, which starts at the first question and again after a failure."""

    def __init__(
        self,
        jobs: JobClient,
        entry: str,
        spec: dict[str, Any],
        profile: Profile,
        preload: tuple[str, ...] = (),
    ) -> None:
        self._jobs, self._entry, self._profile, self._preload = jobs, entry, profile, preload
        self._spec: dict[str, Any] = spec | {"env": asdict(jobs.env)}
        self._held: ExitStack | None = None

    def ask(self, question: Mapping[str, np.ndarray], size: int) -> bytes:
        """The answer may come from generated code, so it is only ever `size` plain bytes."""
        if fresh := self._held is None:
            self._start()
        try:
            if fresh:
                self._answers.recv_bytes(0)
            self._questions.send_bytes(save({k: np.ascontiguousarray(v) for k, v in question.items()}))
            reply = self._answers.recv_bytes(size)
        except (EOFError, OSError) as error:
            raise self._failure() from error
        if len(reply) != size:
            self.close()
            raise JobFailed("code", f"A worker answered with {len(reply)} bytes, not {size}.")
        return reply

    def close(self) -> None:
        if self._held is not None:
            held, self._held = self._held, None
            held.close()

    def _start(self) -> None:
        with ExitStack() as held:
            folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="p2p-")))
            their_questions, self._questions = map(held.enter_context, _open_fifo(folder / QUESTIONS))
            self._answers, their_answers = map(held.enter_context, _open_fifo(folder / ANSWERS))
            job = Job(folder, self._entry, self._spec, self._profile, 0, self._preload)
            self._job = self._jobs.submit(job)
            held.callback(self._job.wait)
            held.callback(self._job.cancel)
            self._held = held.pop_all()
        while not (self._answers.poll(POLL_SECONDS) or self._job.done()):
            pass
        # The worker now holds its own ends, so its death shows as the end of the pipes.
        their_questions.close()
        their_answers.close()

    def _failure(self) -> Exception:
        try:
            return explain(self._job.result(ENDING_SECONDS), {"reward.py": self._spec.get("reward") or ""})
        except TimeoutError:
            return JobFailed("code", "A worker's answer made no sense.")
        finally:
            self.close()


def _open_fifo(path: Path) -> tuple[Connection, Connection]:
    """Its reading and its writing end."""
    os.mkfifo(path, 0o600)
    reading = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    writing = os.open(path, os.O_WRONLY)
    os.set_blocking(reading, True)
    return Connection(reading, writable=False), Connection(writing, readable=False)


def film_name(episode: int, camera: str) -> str:
    return f"{episode}-{camera}.mp4"


def camera_views(robot: Robot) -> dict[str, Camera]:
    """What each of a dataset's cameras shows."""
    second: Camera = "front" if robot.feet and "y" in robot.freedoms else "angled"
    return dict(zip(CAMERAS, ("default", second), strict=True))


def _profile(jobs: JobClient, renders: RenderClient, *read: Path) -> Profile:
    if renders.back_end is None:
        raise InputError(INSTALL)
    variables = {"MUJOCO_GL": renders.back_end}
    return Profile((*read, *jobs.env.files), stall_seconds=STALL_SECONDS, gl=True, env=variables)


class FrameRenderer:
    """Draws single frames, in a rendering job that stays until `close`."""

    def __init__(self, jobs: JobClient, renders: RenderClient) -> None:
        self._jobs, self._renders = jobs, renders
        self._pipe: Pipe | None = None

    def camera(self, robot: Robot, frame: Frame, name: str) -> Image.Image:
        """What that camera of a dataset shows of this frame."""
        return self.picture(frame, camera_views(robot)[name], FILM_SIZE)

    def picture(self, frame: Frame, view: Camera, size: tuple[int, int]) -> Image.Image:
        if self._pipe is None:
            self._pipe = Pipe(
                self._jobs, "p2p.console.jobs:serve_pictures", {}, _profile(self._jobs, self._renders)
            )
        question = frame | {"shot": np.array([VIEWS.index(view), *size])}
        return Image.frombytes("RGB", size, self._pipe.ask(question, 3 * size[0] * size[1]))

    def close(self) -> None:
        if self._pipe:
            self._pipe.close()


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
    views = camera_views(robot)
    spec = {"trajectory": trajectory, "episodes": list(episodes), "cameras": views, "size": FILM_SIZE}
    profile = _profile(jobs, renders, trajectory)
    job = Job(folder, "p2p.console.jobs:film_episodes", spec | {"env": asdict(jobs.env)}, profile, cores=0)
    jobs.complete(job, on_metric=lambda metric: on_pictures(metric["pictures"]))
    (folder / FOR_POLICY).touch()
