"""Rolls out a source of actions, and records it. No reward code runs in this process."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from p2p.envs.catalog import Env
from p2p.envs.readings import fields_of
from p2p.envs.rollout import Policy, do_nothing, random_actions, roll_out
from p2p.envs.simulator import Simulator, StepResult
from p2p.envs.user_code import CodeError
from p2p.scheduler.sandbox.context import JobContext
from p2p.training.checkpoint import Checkpoint
from p2p.training.policy import CheckpointPolicy
from p2p.training.results import POLICY, TRAJECTORY


def main(job: JobContext) -> dict[str, Any]:
    spec, seeds = job.spec, job.spec["seeds"]
    threads, quick = min(spec["threads"], job.cores), spec["quick"]
    controller = Checkpoint.load(Path(spec["policy"])).controller() if quick else None
    tumbling = bool(controller and controller.reference and controller.reference.tumbles)
    sim = Env(**spec["env"]).open(len(seeds), 0, threads, spec["stock"], quick=quick, tumbling=tumbling)
    rewards: list[dict[str, np.ndarray]] = []

    def on_step(step: StepResult) -> None:
        rewards.append(step.terms)
        job.beat()

    with _policy(job, sim) as policy:
        trajectory = roll_out(sim, policy, seeds, spec["seconds"], on_step)
    trajectory.save(job.folder / TRAJECTORY, job.beat)
    counted = np.arange(len(rewards))[:, None] < trajectory.length
    returns = {
        name: np.sum([step[name] for step in rewards], where=counted) / len(seeds) for name in rewards[0]
    }
    return {"steps": trajectory.length.sum(), "returns": returns}


@contextmanager
def _policy(job: JobContext, sim: Simulator) -> Iterator[Policy]:
    if job.spec["policy"] == "do-nothing":
        yield do_nothing(sim.robot)
    elif job.spec["policy"] == "random":
        yield random_actions(sim.robot, job.spec["seeds"][0])
    elif Path(job.spec["policy"]).suffix == ".npz":
        yield _stored_actions(Path(job.spec["policy"]), sim)
    else:
        checkpoint = Checkpoint.load(Path(job.spec["policy"]))
        checkpoint.save(job.folder / POLICY)
        if checkpoint.header.observes:
            with _behind_a_pipe(job, sim, checkpoint) as policy:
                yield policy
        else:
            yield CheckpointPolicy(checkpoint, sim.robot, None, sim.num_envs)


def _stored_actions(file: Path, sim: Simulator) -> Policy:
    """Plays its `action` array, of one episode or of each, whatever happens. The last action is held."""
    with np.load(file) as stored:
        actions = stored["action"]
    actions = np.broadcast_to(actions, (sim.num_envs, *actions.shape[-2:]))
    steps = itertools.count()
    return lambda observation, fields: actions[:, min(next(steps), actions.shape[1] - 1)]


@contextmanager
def _behind_a_pipe(job: JobContext, sim: Simulator, checkpoint: Checkpoint) -> Iterator[Policy]:
    """`observe` is generated code: a child process gets copies of the state, and returns only actions."""
    examples = {"observation": sim.observation} | {name: sim.read(name) for name in fields_of(sim.robot)}
    message = np.zeros((), [(name, array.dtype, array.shape) for name, array in examples.items()])
    shape = (sim.num_envs, len(sim.robot.actuators))

    def serve(pipe: Connection) -> None:
        policy = CheckpointPolicy(checkpoint, sim.robot, job.spec["reward"], sim.num_envs)
        while True:
            received = np.frombuffer(pipe.recv_bytes(), message.dtype)[0]
            pipe.send_bytes(policy(received["observation"], received).astype(np.float32).tobytes())

    with job.fork(serve, "policy") as pipe:

        def policy(observation: np.ndarray, fields: dict[str, np.ndarray]) -> np.ndarray:
            for name in examples:
                message[name] = observation if name == "observation" else fields[name]
            pipe.send_bytes(message.tobytes())
            reply = pipe.recv_bytes(maxlength=1 << 24)
            if (
                len(reply) != 4 * shape[0] * shape[1]
                or not np.isfinite(np.frombuffer(reply, np.float32)).all()
            ):
                raise CodeError(f"With observe(), the policy did not return finite actions of shape {shape}.")
            return np.frombuffer(reply, np.float32).reshape(shape)

        yield policy
