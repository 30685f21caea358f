"""Runs a reward without training it: a dry run, or a replay on stored episodes."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save_file

from p2p.envs.arrays import Array
from p2p.envs.catalog import Env
from p2p.envs.conditions import Conditions
from p2p.envs.errors import EnvError
from p2p.envs.readings import fields_of
from p2p.envs.robot import Robot
from p2p.envs.rollout import action_bounds
from p2p.envs.state import State
from p2p.envs.trajectory import Trajectory
from p2p.envs.user_code import CodeError
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.declared import conditions_of
from p2p.reward_templates.independence import Frame, check_independence
from p2p.reward_templates.memory import Memory
from p2p.reward_templates.replay import replay
from p2p.reward_templates.sketch import Sketch
from p2p.scheduler.sandbox.context import JobContext
from p2p.training.presets import BadSetting, PPOSettings
from p2p.training.vec_env import BatchVecEnv

# No robot has 19 of anything, so a term that sums over the wrong axis cannot pass for the right shape.
DRY_ENVS, DRY_STEPS = 19, 64


class RecordedReward(Reward):
    """Keeps the states that it is paid on, so that further checks need no simulator."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.frames: list[Frame] = []

    def record(self, s: State) -> None:
        fields = {name: getattr(s, name).clone() for name in fields_of(s.robot)}
        self.frames.append(Frame(fields, torch.zeros(s.num_envs, dtype=torch.bool)))

    def terms(self, s: State, mem: Memory) -> torch.Tensor:
        self._visit_stages(mem)
        terms = super().terms(s, mem)
        self.record(s)
        return terms

    def observe(self, s: State, mem: Memory, observation: Array | None = None) -> torch.Tensor:
        self._visit_stages(mem)
        return super().observe(s, mem, observation)

    def _visit_stages(self, mem: Memory) -> None:
        """Random actions would seldom get past the first stage."""
        if self.stages and len(self.frames) % 16 == 1:
            self.stages.spread(mem, len(self.frames))


def dry_run(job: JobContext) -> dict[str, Any]:
    torch.manual_seed(0)
    reward, chosen = RecordedReward(job.spec["reward"]), Env(**job.spec["env"])
    sim = chosen.open(DRY_ENVS)
    _check_declarations(reward, chosen.conditions, sim.robot)
    try:
        PPOSettings().changed(reward.ppo)
    except BadSetting as error:
        raise CodeError(f"In PPO: {error}") from error
    params = dict(reward.params)
    if reward.sketch is not None:
        Sketch.parse(reward.sketch, sim.robot)
    if reward.grasp:
        reward.grasp.tip(sim.robot)
    env, rng = BatchVecEnv(sim, reward), np.random.default_rng(0)
    # Clocks spread over the episode reach every stage, and actions from none to full every regime.
    seconds = reward.episode_seconds or sim.robot.episode_seconds
    sim.reset(np.arange(DRY_ENVS), clock=rng.permutation(np.linspace(0, seconds, DRY_ENVS, endpoint=False)))
    vigour, (low, high) = np.linspace(0, 1, DRY_ENVS)[:, None], action_bounds(sim.robot)
    reward.record(State(sim.robot, DRY_ENVS, sim.read))
    for _ in range(DRY_STEPS):
        action = torch.from_numpy(vigour * rng.uniform(low, high, (DRY_ENVS, len(low)))).float()
        done = env.step(action).done
        reward.frames[-1].done = done
        job.beat()
    if reward.has_curriculum:
        _try_first_lesson(reward.source, sim.robot, reward.frames, job.beat)
    check_independence(reward.source, sim.robot, reward.frames, seconds, job.beat)
    paid_on, observed = _fields_read(reward.source, sim.robot, reward.frames)
    if "commands" in paid_on - observed and chosen.conditions.commands:
        raise CodeError(
            "The reward reads a command that the policy is not shown. Return s.command(NAME) from observe()."
        )
    motion = reward.sketch, reward.grasp or reward.plan, reward.actions, reward.action_rate
    return {
        "terms": env.report()["terms"],
        "params": {
            str(name): v for name, v in params.items() if isinstance(v, int | float) and np.isfinite(v)
        },
        "inputs": reward.input_sizes,
        "follows_commands": "commands" in observed,
        "episode_seconds": seconds,
        "ppo": reward.ppo,
        "pd": reward.actions == "pd",
        "sketched": reward.sketch is not None,
        "plans": reward.plan or bool(reward.grasp),
        "motion": hashlib.sha256(repr(motion).encode()).hexdigest()[:16],
        "stages": reward.stages.names if reward.stages else [],
    }


def _check_declarations(reward: Reward, conditions: Conditions, robot: Robot) -> None:
    try:
        declared = conditions_of(reward.source, conditions)
    except EnvError as error:
        raise CodeError(str(error)) from error
    if declared.end_effector and not robot.end_effectors:
        raise CodeError(
            "This robot has its joints' own actions, which are fixed when a session begins. Set ACTIONS to "
            '"pd" or "direct", or start a new session with this file.'
        )
    if replace(declared, end_effector=conditions.end_effector) != conditions:
        raise CodeError(
            "COMMANDS, COMMAND_SECONDS and RANDOMISE are part of the task, which is fixed when a session "
            f"begins. Leave them out, or start a new session. Here the commands are {conditions.commands}, "
            f"drawn every {conditions.command_seconds:g} s, and RANDOMISE is {conditions.randomise}."
        )
    if robot.deployable and (reward.sketch is not None or reward.plan or reward.actions == "pd"):
        raise CodeError(
            "A deployable robot's actions are joint targets already, and it cannot sense how far it is from "
            "a sketch. Remove SKETCH, PLAN and ACTIONS."
        )


def _fields_read(source: str, robot: Robot, frames: list[Frame]) -> tuple[set[str], set[str]]:
    """By the reward, and by `observe` when it runs alone, as it does in judging."""
    reward, sides = Reward(source), (set[str](), set[str]())

    def state(frame: Frame, read: set[str]) -> State:
        def fetch(name: str) -> torch.Tensor:
            read.add(name)
            return frame.fields[name].clone()

        return State(robot, DRY_ENVS, fetch)

    reward.terms(state(frames[1], sides[0]), Memory(DRY_ENVS))
    memory = Memory(DRY_ENVS)
    for frame in frames[:2] * reward.observes:
        reward.observe(state(frame, sides[1]), memory)
    return sides


def _try_first_lesson(source: str, robot: Robot, frames: list[Frame], on_step: Callable[[], None]) -> None:
    """Runs the file as training begins, with the curriculum's first values and its helping force."""
    reward, paying, observing = Reward(source), Memory(DRY_ENVS), Memory(DRY_ENVS)
    reward.set_level(0.0)
    try:
        for index, frame in enumerate(frames[:: len(frames) // 8]):
            state = State(robot, DRY_ENVS, lambda name, fields=frame.fields: fields[name].clone())  # type: ignore[misc]
            if index:
                reward.terms(state, paying)
                reward.terminated(state, paying)
            if reward.observes:
                reward.observe(state, observing)
            if reward.assists:
                reward.assist(state, paying)
            if reward.stages:
                for memory in (paying, observing):
                    reward.stages.spread(memory, 2 * index)
            on_step()
    except CodeError as error:
        raise CodeError(f"At the start of the curriculum: {error}") from error


def step_rewards(job: JobContext) -> dict[str, Any]:
    """Writes a file for each trajectory, with every term at every step."""
    trajectories = [Trajectory.load(Path(path)) for path in job.spec["trajectories"]]
    torch.manual_seed(0)
    # As one batch, since a step costs the same for any number of episodes.
    replayed, first = replay(Reward(job.spec["reward"]), Trajectory.joined(trajectories), job.beat), 0
    terms = np.stack(list(replayed.terms.values()))
    for index, trajectory in enumerate(trajectories):
        own = slice(first, first := first + len(trajectory)), slice(max(int(trajectory.length.max()), 1))
        arrays = {"terms": terms[:, *own].copy(), "counted": replayed.counted[own].copy()}
        save_file(arrays, job.folder / f"{index}.safetensors")
    return {"names": list(replayed.terms)}
