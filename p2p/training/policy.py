"""A checkpoint as it acts: it builds the network's inputs at each step, and returns the action."""

from collections.abc import Mapping

import numpy as np

from p2p.envs.robot import Robot
from p2p.training.checkpoint import Checkpoint
from p2p.training.controller import HeldInputs


class CheckpointPolicy:
    """An `envs.rollout.Policy`. If the checkpoint `observes`, it runs the reward's code: confine it."""

    def __init__(self, checkpoint: Checkpoint, robot: Robot, reward: str | None, num_envs: int) -> None:
        self._robot, self._own = robot, checkpoint.header.own_columns
        self.actor, controller = checkpoint.actor(), checkpoint.controller()
        self._controller = controller and controller.on(robot)
        self._reward, self._hold = None, controller and HeldInputs(controller, robot)
        if checkpoint.header.observes:  # any other does without torch
            from p2p.reward_templates.contract import Reward
            from p2p.reward_templates.memory import Memory

            self._reward, self.memory = Reward(reward or ""), Memory(num_envs)

    def inputs(self, observation: np.ndarray, fields: Mapping[str, np.ndarray]) -> np.ndarray:
        """Call it once for each step, from the reset."""
        columns = [observation[:, : self._own]]
        if self._reward:
            from p2p.envs.state import State

            state = State(self._robot, len(observation), lambda name: fields[name].copy())
            columns.append(self._reward.observe(state, self.memory, observation).numpy())
        if self._controller:
            columns += self._controller.inputs(fields.__getitem__).values()
        inputs = np.concatenate(columns, axis=1)
        return self._hold(inputs, fields["time"]) if self._hold else inputs

    def __call__(self, observation: np.ndarray, fields: Mapping[str, np.ndarray]) -> np.ndarray:
        return self.actor(self.inputs(observation, fields))
