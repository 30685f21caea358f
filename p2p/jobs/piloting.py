"""The console's jobs that run generated code. They are given copies of states, and never a simulator."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save_file

from p2p.envs.robot import Robot
from p2p.envs.state import State
from p2p.envs.trajectory import Trajectory
from p2p.jobs.answering import answer
from p2p.jobs.networks import Networks
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.memory import Memory
from p2p.reward_templates.replay import replay
from p2p.scheduler.context import JobContext


def opinions(job: JobContext) -> dict[str, Any]:
    """Answers each frame with the policy's action and the critic's value."""

    def prepare() -> Callable[[dict[str, np.ndarray]], bytes]:
        torch.manual_seed(0)
        networks, robot = Networks(Path(job.spec["policy"])), Robot.from_json(job.spec["robot"])
        reward, memory = Reward(job.spec["reward"]), Memory(1)
        before: list[dict[str, torch.Tensor]] = []

        def respond(frame: dict[str, np.ndarray]) -> bytes:
            # After an abandoned takeover, `observe` must remember nothing of it.
            if (index := int(frame["index"][0])) < len(before):
                memory.restore(before[index])
                del before[index:]
            before.append(memory.snapshot())
            extra = reward.observe(State(robot, 1, lambda name: frame[name].copy()), memory)
            return networks(frame["observation"], extra.numpy()).tobytes()

        return respond

    return answer(job, prepare)


def earnings(job: JobContext) -> dict[str, Any]:
    """Writes a file for each trajectory, with every term at every step."""
    names: list[str] = []
    for index, path in enumerate(job.spec["trajectories"]):
        torch.manual_seed(0)
        replayed = replay(Reward(job.spec["reward"]), Trajectory.load(Path(path)), job.beat)
        names = names or list(replayed.terms)
        terms = np.stack([replayed.terms[name] for name in names])
        save_file({"terms": terms, "counted": replayed.counted}, job.folder / f"{index}.safetensors")
    return {"names": names}
