"""The console's jobs that run generated code. They are given copies of states, and never a simulator."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from p2p.console.jobs.answering import answer
from p2p.console.jobs.networks import Networks
from p2p.envs.robot import Robot
from p2p.envs.state import State
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.memory import Memory
from p2p.scheduler.sandbox.context import JobContext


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
