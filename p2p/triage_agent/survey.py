"""Evidence that holds for any fault: rollouts of every quality, each judged and each paid by the reward.

They are doing nothing, noise, the trial's checkpoints, and a plan that seeks the criteria themselves. The
plan also shows whether the robot can do the task at all.
"""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from p2p.envs.catalog import Env
from p2p.envs.rollout import action_bounds
from p2p.judges.criteria import Criteria
from p2p.runner.run import Run
from p2p.training.results import TRAJECTORY
from p2p.triage_agent.agreement import IDLE, NOISE, PLAN, POLICY, Rollouts, agreement_figures
from p2p.triage_agent.causes.robot import OUT_OF_REACH
from p2p.triage_agent.evaluation import Subject, misses, shortfalls
from p2p.triage_agent.facts import Figure, as_facts
from p2p.triage_agent.records import Fact
from p2p.triage_agent.reward_edits import goal_reward
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed
from p2p.workers.replay import step_rewards

SECONDS = 3.0
"""Of each episode that it looks at, unless the task is a sequence."""
VIGOURS, HOLDS, REPEATS = (0.1, 0.3, 1.0), (0.0, 0.25, 1.0), 3
"""Of the noise: shares of the action range, the seconds for which an action is held, and episodes of each."""
SUMS = ("travel", "turns", "laps", "jumps", "repetitions")
"""The measures that grow with the episode."""
MOST_ROBOT_PLANS = 3


def survey(run: Run, subject: Subject) -> tuple[list[Fact], int]:
    """Its facts, and the steps that it simulated. What cannot be measured is left out."""
    with tempfile.TemporaryDirectory(prefix="p2p-") as scratch:
        made = Survey(run, subject, Path(scratch))
        return made.facts(), made.steps


def shortened(criteria: Criteria) -> Criteria:
    """The same task in `SECONDS`, if it is one that goes on the same way throughout."""
    if criteria.seconds <= SECONDS or criteria.stages or any(c.end for c in criteria.measured):
        return criteria
    share, kept = SECONDS / criteria.seconds, []
    for c in criteria.measured:
        least = c.at_least * share if c.measure in SUMS and c.at_least and c.at_most is None else c.at_least
        kept.append(c.model_copy(update={"start": c.start * share, "at_least": least}))
    return criteria.model_copy(update={"seconds": SECONDS, "criteria": kept})


@dataclass
class Survey:
    run: Run
    subject: Subject
    folder: Path
    steps: int = 0

    def __post_init__(self) -> None:
        result = self.subject.result
        self.criteria = shortened(result.criteria) if result and result.criteria else None
        self.seconds = (
            self.criteria.seconds if self.criteria else min(result.seconds if result else 0, SECONDS)
        )
        self.goal = None
        # The planner needs two more copies of the simulator, and to repeat its steps exactly.
        if result and result.criteria and result.idle_report and self.run.session.env.backend.exact:
            self.goal = goal_reward(result.criteria, result.idle_report, self.seconds)

    def facts(self) -> list[Fact]:
        reach = self._reach(self.run.jobs, "plan")
        text = "The share of the way from doing nothing to the criteria that a planner comes, in one episode."
        figures: list[Figure] = [("plan.reach", reach, text)]
        if self.subject.evaluation and self.subject.trial.candidate.source:
            with suppress(JobFailed):
                figures += agreement_figures(self._rollouts(reach is not None), self.criteria)
        return as_facts(figures) + list(self._robot(reach))

    def _reach(self, jobs: JobClient, name: str) -> float | None:
        if not (self.goal and self.criteria and self.subject.idle):
            return None
        self.run.control.check()
        [seed] = self.run.seeds("survey", 1)
        try:
            self.steps += jobs.plan(
                self.folder / name, self.goal, seed, True, self.run.slots, rough=True
            ).steps
            # Again for each plan, since a corrected robot rests otherwise.
            jobs.evaluate(self.folder / f"{name}-idle", "do-nothing", [seed], self.seconds)
            planned, idle = (
                shortfalls(self.criteria, jobs.judge(self.criteria, self.folder / made / TRAJECTORY)).mean()
                for made in (name, f"{name}-idle")
            )
        except JobFailed:
            return None
        if not idle:  # the task is to stay as it is, or this episode's command happens to ask for nothing
            return float(not planned) if self.criteria.idle_passes else None
        return max(float(1 - planned / idle), 0.0)

    def _rollouts(self, planned: bool) -> dict[str, Rollouts]:
        run, subject, trial = self.run, self.subject, self.subject.trial
        assert subject.evaluation and subject.idle and trial.candidate.source
        paths = {IDLE: run.session.trajectory(subject.idle.id), NOISE: self._noise()}
        early = run.history.rungs_of(trial)[:1]
        if early and early[0].made.trained_steps < subject.evaluation.made.trained_steps:
            paths["its first checkpoint"] = run.session.trajectory(run.at_full_length(early[0]).id)
        paths[POLICY] = run.session.trajectory(subject.evaluation.id)
        if planned:
            paths[PLAN] = self.folder / "plan" / TRAJECTORY
        paid, found = step_rewards(run.jobs, trial.candidate.source, list(paths.values())), {}
        for (name, path), rewards in zip(paths.items(), paid, strict=True):
            missed = misses(self.criteria, run.jobs.judge(self.criteria, path)) if self.criteria else None
            found[name] = Rollouts.of(path, rewards, max(round(self.seconds / run.robot.dt), 1), missed)
        return found

    def _noise(self) -> Path:
        robot, seeds = self.run.robot, self.run.seeds("survey/noise", len(VIGOURS) * len(HOLDS) * REPEATS)
        rng, (low, high), steps = (
            np.random.default_rng(seeds[0]),
            action_bounds(robot),
            round(self.seconds / robot.dt) + 1,
        )
        actions = [
            vigour
            * rng.uniform(low, high, (steps, len(low))).repeat(max(round(hold / robot.dt), 1), 0)[:steps]
            for vigour in VIGOURS
            for hold in HOLDS * REPEATS
        ]
        np.savez(file := self.folder / "noise.npz", action=np.array(actions, np.float32))
        self.steps += self.run.jobs.evaluate(self.folder / "noise", file, seeds, self.seconds).steps
        return self.folder / "noise" / TRAJECTORY

    def _robot(self, reach: float | None) -> Iterator[Fact]:
        """Of a person's own. Where the planner falls short on it, it tries the likeliest corrections."""
        env: Env = self.run.session.env
        if not env.is_own:
            return
        from p2p.triage_agent import robot_checks  # with MuJoCo

        found = sorted(robot_checks.findings(env).items(), key=lambda item: -item[1].severity)
        for rank, (name, (severity, text, fix)) in enumerate(found):
            yield from as_facts([(f"robot.{name}", severity, f"{text} Above 1 is unusual.")])
            yield Fact(id=f"robot.{name}.fix", value=None, text=fix)
            if reach is not None and reach < OUT_OF_REACH and rank < MOST_ROBOT_PLANS:
                changed = robot_checks.corrected(env, name, self.folder / f"{name}-robot")
                again = self._reach(JobClient(self.run.jobs.scheduler, changed), name)
                yield from as_facts(
                    [(f"robot.{name}.plan", again, "How far the planner comes with that fix.")]
                )
