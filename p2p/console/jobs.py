"""The console's confined jobs: a policy with `observe`, the live view, and videos of stored episodes.

`clients` starts them. The first two stay running, and answer one message at a time over named pipes.
"""

import gc
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from fractions import Fraction
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, cast, get_args

import av
import numpy as np
from safetensors.numpy import load

from p2p.envs.catalog import Env
from p2p.envs.robot import Robot
from p2p.envs.sensors import privileged
from p2p.envs.shot import Camera, Shot, camera_path
from p2p.envs.simulator import Follows, Renderer, RobotNotVisible
from p2p.envs.trajectory import Episode, Trajectory
from p2p.scheduler.sandbox.context import JobContext
from p2p.training.checkpoint import EPSILON, Checkpoint
from p2p.training.policy import CheckpointPolicy

QUESTIONS, ANSWERS = "questions.fifo", "answers.fifo"
BEAT_SECONDS = 0.5
VIEWS: tuple[Camera, ...] = get_args(Camera)
KEYFRAME_STEPS, REPORT_SECONDS = 8, 0.25


def answer(
    job: JobContext, prepare: Callable[[], Callable[[dict[str, np.ndarray]], bytes]]
) -> dict[str, Any]:
    """Answer messages until the client closes its pipe.

    `prepare` may run generated code, so it is called once both pipes are open and cannot replace them.
    """
    questions = Connection(os.open(job.folder / QUESTIONS, os.O_RDONLY), writable=False)
    answers = Connection(os.open(job.folder / ANSWERS, os.O_WRONLY), readable=False)
    answers.send_bytes(b"")
    respond = prepare()
    while True:
        job.beat()
        if questions.poll(BEAT_SECONDS):
            try:
                question = questions.recv_bytes()
            except EOFError:
                return {}
            answers.send_bytes(respond(load(question)))


class Networks:
    """A checkpoint's policy and critic, for one frame at a time. See `CheckpointPolicy` for `reward`."""

    def __init__(self, checkpoint: Checkpoint, robot: Robot, reward: str | None = None) -> None:
        self.policy = CheckpointPolicy(checkpoint, robot, reward, 1)
        self._critic, self._robot = checkpoint.critic(), robot
        # The critic learned on rewards that the normaliser had divided by this.
        self._scale = float(np.sqrt(checkpoint.arrays["ret_rms/var"] + EPSILON).item())

    def __call__(self, frame: dict[str, np.ndarray]) -> np.ndarray:
        """The mean action, then the value in the reward's own units."""
        inputs = self.policy.inputs(frame["observation"], frame)
        action = self.policy.actor(inputs)
        if self._robot.deployable:
            inputs = np.hstack([inputs, privileged(self._robot, frame.__getitem__)])
        return np.append(action, self._critic(inputs) * self._scale).astype(np.float32)


def serve_policy(job: JobContext) -> dict[str, Any]:
    """Answers each frame with the policy's action and the critic's value.

    It runs the reward's `observe`, which is generated code, so it gets copies of states and no simulator.
    """
    import torch  # here, so that the server and the rendering jobs do without it

    def prepare() -> Callable[[dict[str, np.ndarray]], bytes]:
        torch.manual_seed(0)
        checkpoint, robot = Checkpoint.load(Path(job.spec["policy"])), Robot.from_json(job.spec["robot"])
        networks = Networks(checkpoint, robot, job.spec["reward"])
        memory, before = networks.policy.memory, list[dict[str, torch.Tensor]]()

        def respond(frame: dict[str, np.ndarray]) -> bytes:
            # After an abandoned takeover, `observe` must remember nothing of it.
            if (index := int(frame["index"][0])) < len(before):
                memory.restore(before[index])
                del before[index:]
            before.append(memory.snapshot())
            return networks(frame).tobytes()

        gc.freeze()  # a full collection over torch's modules takes longer than a robot's watchdog allows
        return respond

    return answer(job, prepare)


def serve_pictures(job: JobContext) -> dict[str, Any]:
    """Answers each frame with its picture, as RGB bytes."""

    def prepare() -> Callable[[dict[str, np.ndarray]], bytes]:
        env = Env(**job.spec["env"])
        robot, renderers = env.describe(), dict[tuple[int, int], Follows]()

        def respond(frame: dict[str, np.ndarray]) -> bytes:
            view, width, height = frame.pop("shot").tolist()
            ep, shot = Episode(robot, frame), Shot(VIEWS[view], size=(width, height), for_policy=True)
            if shot.size not in renderers:
                renderers[shot.size] = cast(Follows, env.renderer(ep, shot))
            renderers[shot.size].follow(ep, camera_path(ep, shot))
            return renderers[shot.size].draw(0).tobytes()

        return respond

    return answer(job, prepare)


def film_episodes(job: JobContext) -> dict[str, Any]:
    """Writes a video for each episode and camera. Picture t shows the state in which action t was taken."""
    spec, env = job.spec, Env(**job.spec["env"])
    trajectory, drawn, reported = Trajectory.load(Path(spec["trajectory"])), 0, 0.0

    renderers: dict[Shot, Renderer] = {}

    def pictures(ep: Episode, shot: Shot) -> Iterable[np.ndarray]:
        nonlocal drawn, reported
        if isinstance(renderer := renderers.get(shot), Follows):  # a new one costs as much as 100 pictures
            renderer.follow(ep, camera_path(ep, shot))
        else:
            if renderer:
                renderer.close()
            renderer = renderers[shot] = env.renderer(ep, shot)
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
    options = {"preset": "superfast", "crf": "21", "threads": "1", "g": str(KEYFRAME_STEPS), "bf": "0"}
    options["tune"] = "zerolatency"  # no lookahead, so that not even a picture's noise depends on later ones
    with av.open(path, "w", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", fps, options)
        assert isinstance(stream, av.VideoStream)
        stream.pix_fmt, (stream.width, stream.height) = "yuv420p", size
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")))
        container.mux(stream.encode())
