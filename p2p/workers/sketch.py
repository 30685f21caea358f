"""Poses a reward file's sketch, and writes it as a trajectory."""

from typing import Any

from p2p.envs.catalog import Env
from p2p.envs.user_code import CodeError
from p2p.reward_templates.contract import Reward
from p2p.scheduler.sandbox.context import JobContext
from p2p.training.posing import pose_sketch
from p2p.training.results import TRAJECTORY


def main(job: JobContext) -> dict[str, Any]:
    reward, env = Reward(job.spec["reward"]), Env(**job.spec["env"])
    if reward.sketch is None:
        raise CodeError("reward.py has no SKETCH to draw.")
    seconds = reward.episode_seconds or env.describe().episode_seconds
    motion = pose_sketch(env, reward.sketch, seconds, job.beat)
    motion.trajectory.save(job.folder / TRAJECTORY, job.beat)
    return {
        "seconds": motion.trajectory.episode(0).seconds,
        "keyframe_times": motion.keyframe_times,
        "problems": motion.problems,
    }
