"""The console's rendering jobs: the live view, and videos with one picture for each step."""

import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, cast, get_args

import av
import numpy as np

from p2p.console.jobs.answering import answer
from p2p.envs.catalog import Env
from p2p.envs.shot import Camera, Shot, camera_path
from p2p.envs.simulator import RobotNotVisible
from p2p.envs.trajectory import Episode, Trajectory
from p2p.scheduler.sandbox.context import JobContext

VIEWS: tuple[Camera, ...] = get_args(Camera)
KEYFRAME_STEPS, REPORT_SECONDS = 8, 0.25


def live(job: JobContext) -> dict[str, Any]:
    """Answers each frame with its picture, as RGB bytes."""

    def prepare() -> Callable[[dict[str, np.ndarray]], bytes]:
        from p2p.envs.mujoco.render import MujocoRenderer

        env = Env(**job.spec["env"])
        robot, renderers = env.describe(), dict[tuple[int, int], MujocoRenderer]()

        def respond(frame: dict[str, np.ndarray]) -> bytes:
            view, width, height = frame.pop("shot").tolist()
            ep, shot = Episode(robot, frame), Shot(VIEWS[view], size=(width, height), for_policy=True)
            if shot.size not in renderers:
                renderers[shot.size] = cast(MujocoRenderer, env.renderer(ep, shot))
            renderers[shot.size].follow(ep, camera_path(ep, shot))
            return renderers[shot.size].draw(0).tobytes()

        return respond

    return answer(job, prepare)


def steps(job: JobContext) -> dict[str, Any]:
    """Picture t of each video shows the state in which action t was taken."""
    spec, env = job.spec, Env(**job.spec["env"])
    trajectory, drawn, reported = Trajectory.load(Path(spec["trajectory"])), 0, 0.0

    def pictures(ep: Episode, shot: Shot) -> Iterable[np.ndarray]:
        nonlocal drawn, reported
        with closing(env.renderer(ep, shot)) as renderer:
            for frame in range(len(ep) - 1):
                yield renderer.draw(frame)
                drawn += 1
                if time.monotonic() - reported > REPORT_SECONDS:
                    reported = time.monotonic()
                    job.emit({"pictures": drawn})

    for index in spec["episodes"]:
        for name, camera in spec["cameras"].items():
            ep, shot = trajectory.episode(index), Shot(camera, size=tuple(spec["size"]), for_policy=True)
            file, fps = job.folder / f"{index}-{name}.mp4", step_rate(ep.dt)
            try:
                _encode(file, pictures(ep, shot), fps, shot.size)
            except RobotNotVisible:
                _encode(file, pictures(ep, replace(shot, solids=True)), fps, shot.size)
    return {}


def step_rate(dt: float) -> Fraction:
    return Fraction(1 / dt).limit_denominator(1000)


def _encode(path: Path, pictures: Iterable[np.ndarray], fps: Fraction, size: tuple[int, int]) -> None:
    """With frequent keyframes and none out of order, since training and scrubbing read single frames."""
    options = {"preset": "veryfast", "crf": "21", "threads": "1", "g": str(KEYFRAME_STEPS), "bf": "0"}
    options["tune"] = "zerolatency"  # no lookahead, so that not even a picture's noise depends on later ones
    with av.open(path, "w", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", fps, options)
        assert isinstance(stream, av.VideoStream)
        stream.pix_fmt, (stream.width, stream.height) = "yuv420p", size
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")))
        container.mux(stream.encode())
