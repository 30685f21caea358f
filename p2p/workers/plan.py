"""Turns a reward file's sketch, its grasp or its terms alone into the motion that will guide training."""

from typing import Any

from p2p.envs.catalog import Env
from p2p.envs.trajectory import Episode
from p2p.reward_templates.contract import Reward
from p2p.scheduler.sandbox.context import JobContext
from p2p.training.grasp_planner import GraspPlanner
from p2p.training.guide import Guide
from p2p.training.planner import Planner
from p2p.training.posing import pose_sketch
from p2p.training.results import GUIDE, SKETCH_GUIDE, TRAJECTORY

LONGEST_PLAN = 10.0
"""In seconds."""
LONGEST_WITHOUT_SKETCH = 4.0
STEPS_PER_ACTUATOR = 4.8e6, -0.6
"""The samples that a plan may spend, as a factor and a power of the actuators: about a minute of one core."""
ROUGH_SAVING = 30


def main(job: JobContext) -> dict[str, Any]:
    spec, env = job.spec, Env(**job.spec["env"])
    reward, robot, sketch = Reward(spec["reward"]), env.describe(), None
    seconds = reward.episode_seconds or robot.episode_seconds
    threads = min(spec["threads"], job.cores)
    result: dict[str, Any] = {"steps": 0}
    if reward.sketch is not None:
        posed = pose_sketch(env, reward.sketch, seconds, job.beat)
        trajectory, result["problems"] = posed.trajectory, posed.problems
        sketch = _as_guide(trajectory.episode(0), posed.loop)
        sketch.save(job.folder / SKETCH_GUIDE)
    if reward.grasp:
        found = GraspPlanner(env, reward.grasp, spec["seed"], threads, job.beat).plan(
            min(seconds, LONGEST_PLAN)
        )
        trajectory = found.trajectory
        Guide(trajectory.episode(0), grasps=found.demonstrations).save(job.folder / GUIDE)
        result |= {"steps": found.steps, "cause": found.failure}
        result["failed_at"] = trajectory.episode(0).seconds if found.failure else None
    elif spec["search"]:
        factor, power = STEPS_PER_ACTUATOR
        most_steps = round(factor * len(robot.actuators) ** power / (ROUGH_SAVING if spec["rough"] else 1))
        planner = Planner(
            env, spec["reward"], sketch, spec["seed"], most_steps, threads, job.beat, spec["rough"]
        )
        plan = planner.plan(
            min(sketch.motion.seconds, LONGEST_PLAN) if sketch else min(seconds, LONGEST_WITHOUT_SKETCH)
        )
        plan.guide.save(job.folder / GUIDE)
        trajectory = plan.trajectory
        result |= {"steps": plan.steps, "failed_at": plan.failed_at, "cause": plan.cause}
    trajectory.save(job.folder / TRAJECTORY, job.beat)
    return result | {"seconds": trajectory.episode(0).seconds}


def _as_guide(motion: Episode, loop: tuple[float, float] | None) -> Guide:
    """Of an endless loop it keeps two cycles: the first leaves the lead-in, and the second repeats."""
    if not loop or motion.seconds < loop[0] + 2 * loop[1]:
        return Guide(motion)
    return Guide(motion.window(0, loop[0] + 2 * loop[1]), round(loop[1] / motion.dt))
