"""The probes: short trainings with one thing changed, each held against the trial as it was."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from p2p.envs.catalog import Env
from p2p.judges.verdict import BATCH_EPISODES
from p2p.runner.run import RETURN_EPISODES, Run
from p2p.training.results import CHECKPOINT, TRAJECTORY
from p2p.triage_agent.causes import PROBES, TRAIN_ON
from p2p.triage_agent.causes.registry import PLAIN, Cause, Known, Suspicion
from p2p.triage_agent.evaluation import (
    Crash,
    Subject,
    by_criteria,
    by_return,
    gained,
    merit,
    null_rivals,
    returns_of,
    shortfall,
)
from p2p.triage_agent.facts import SHORT_STEPS
from p2p.triage_agent.records import EvalResult, ProbeResult, ProposedFix
from p2p.workers.client import JobClient
from p2p.workers.errors import JobCancelled, JobFailed
from p2p.workers.replay import step_rewards

CLOSED, LEAST_GAIN = 0.5, 0.15
"""To confirm its cause, a fix closes this share of the way to the goal, and so much of a scale."""
LUCKY_SHARE = 0.5
"""A pass confirms nothing if the trial itself passes in more of its episodes."""
LEAST_UPDATES, MOST_ROUNDS = 4, 2


@dataclass(frozen=True)
class Tried:
    steps: int
    result: EvalResult | None = None
    crash: Crash | None = None

    @property
    def text(self) -> str:
        if self.crash:
            return f"it crashes: {self.crash.message}"
        ending = (
            f"{self.result.text[0].lower()}{self.result.text[1:]}" if self.result else "nothing has failed."
        )
        return f"after {self.steps:,} steps, {ending}"


def probe_folder(run: Run, case: int, round: int) -> Path:
    """It keeps the training that confirmed a cause, under the probe's name, for the retraining."""
    return run.session.folder / "triage" / f"{case}-{round}"


def changed_env(env: Env, fix: ProposedFix, folder: Path) -> Env:
    """As the fix has it. A changed robot is packed in `folder`."""
    if fix.robot:
        from p2p.triage_agent import robot_checks  # with MuJoCo

        return robot_checks.corrected(env, fix.correction, folder)
    return env if fix.env_kwargs is None else replace(env, kwargs=fix.env_kwargs)


class Counterfactuals:
    """Of one round. `steps` counts all that they simulate."""

    def __init__(self, run: Run, subject: Subject, trained: int, folder: Path, brief: bool) -> None:
        self._run, self._subject, self._folder, self.steps = run, subject, folder, 0
        self._trained, self._brief = trained, brief
        preset, ppo = subject.trial.candidate.preset(run.robot), subject.trial.plan.ppo
        self._round = preset.rung_steps
        least = LEAST_UPDATES * min(preset.ppo.steps_per_update, ppo.steps_per_update)
        self._first = min(max(trained, least), self._round * (1 if brief else MOST_ROUNDS))
        self._most = max(MOST_ROUNDS * self._round, 2 * self._first, SHORT_STEPS)
        self._controls: dict[int, Tried] = {}
        self._reached: dict[Path, int] = {}

    def probe(self, name: str, known: Known) -> ProbeResult:
        self._discard(name)  # what a killed controller left has trained for longer than its control
        try:
            return self._probe(name, known)
        except JobCancelled:
            self._run.control.check()
            return ProbeResult(probe=name, finding="It was cut short.", measured=False)
        finally:
            self._discard(name)

    def _discard(self, name: str) -> None:
        for folder in self._folder.glob(f"{name}-*"):
            shutil.rmtree(folder)

    def _probe(self, name: str, known: Known) -> ProbeResult:
        if not (cause := PROBES[name]):
            return self._train_on()
        suspicion = cause.suspect(known)
        fixes = cause.fixes(suspicion) if suspicion else []
        if suspicion and self._subject.crash and not fixes:
            return self._crash_again(cause)
        if not (suspicion and fixes):
            return ProbeResult(
                probe=name, finding="This trial has nothing of the kind to change.", measured=False
            )
        findings, confirmed = [], []
        for index, fix in enumerate(fixes):
            tried, control, confirms = self._try(fix, self._folder / f"{name}-{index}", suspicion)
            findings.append(f"{fix.text} Then, {tried.text}")
            if control.steps > self._trained:
                findings.append(f"With no change, {control.text}")
            confirmed += [(shortfall(tried.result) if tried.result else 0, index, tried)] * confirms
            if confirms and (not tried.result or tried.result.passed):
                break
        reading = ProbeResult(probe=name, finding=" ".join(findings)[:4000])
        if confirmed:
            _, index, tried = min(confirmed)
            shutil.rmtree(self._folder / name, ignore_errors=True)
            (self._folder / f"{name}-{index}").rename(self._folder / name)
            predicts = tried.result and ("recovered" if tried.result.passed else "not_recovered")
            found = {"cause": cause.name, "term": suspicion.term, "fix": fixes[index], "predicts": predicts}
            reading = reading.model_copy(update=found | {"values": {"steps": tried.steps}})
        return reading

    def _lengths(self) -> Iterator[int]:
        steps = self._first
        while steps < self._most:
            yield steps
            steps *= 2
        yield self._most

    def _try(self, fix: ProposedFix, folder: Path, suspicion: Suspicion) -> tuple[Tried, Tried, bool]:
        """Trains until it passes or stops gaining. Returns its end, its control, and whether it confirms."""
        original = control = Tried(self._trained, self._subject.result)
        before, confirms, patient = original.result, False, suspicion.weight >= PLAIN
        with tempfile.TemporaryDirectory(prefix="p2p-") as scratch:
            jobs = self._run.jobs
            if fix.changes_task:
                jobs = JobClient(jobs.scheduler, changed_env(jobs.env, fix, Path(scratch)))
            for steps in self._lengths():
                tried = self._train(jobs, folder, steps + self._trained * (not original.result), fix)
                if tried.crash or not (tried.result or self._subject.crash):
                    return tried, control, False
                if not (tried.result and original.result):
                    if suspicion.named_by_crash:
                        return tried, control, True
                    control = self._control(tried.steps)
                    return tried, control, bool(control.crash)
                if not confirms and _is_better(tried.result, original.result):
                    control = self._control(steps) if steps > self._trained else original
                    at_fault = control.crash and control.crash.kind != "setup"
                    confirms = bool(at_fault) or _is_better(tried.result, control.result)
                # A sound learner may rest at doing nothing for a round or two.
                waits = patient and merit(tried.result) > -LEAST_GAIN and not (self._brief and confirms)
                goes_on = waits or (not self._brief and self._is_promising(before, tried))
                if tried.result.passed or not goes_on:
                    break
                before = tried.result
        return tried, control, confirms and _is_better(tried.result, original.result)

    def _is_promising(self, before: EvalResult | None, tried: Tried) -> bool:
        """Worth twice the steps: it is too soon to tell, or it has come nearer to the goal."""
        assert tried.result is not None
        ahead = merit(tried.result)
        if tried.steps < (self._round if ahead > LEAST_GAIN / 3 else SHORT_STEPS * (ahead > -LEAST_GAIN)):
            return True
        return bool(before and tried.result.criteria) and gained(before, tried.result)

    def _control(self, steps: int) -> Tried:
        """The trial, trained on with no change."""
        folder, checkpoint = self._folder / TRAIN_ON, self._run.learner(self._subject.trial)
        if later := [tried for length, tried in sorted(self._controls.items()) if length >= steps]:
            return later[0]
        if not self._controls:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            # Reward code can write there, and a link could point to any file of the person's.
            if checkpoint.is_file() and not (checkpoint.is_symlink() or self._subject.trial.plan.chained):
                shutil.copyfile(checkpoint, folder / CHECKPOINT)
                self._reached[folder] = self._trained
        self._controls[steps] = self._train(self._run.jobs, folder, steps, None)
        return self._controls[steps]

    def _train_on(self) -> ProbeResult:
        before = original = self._subject.result
        for extra in self._lengths():
            tried = self._control(max(self._trained + self._first, extra))
            if not (tried.result and original) or tried.result.passed:
                break
            is_new = tried.result is not before  # or a longer control has answered for this length too
            if is_new and not self._is_promising(before, tried):
                break
            before = tried.result
        values = {"steps": float(tried.steps)}
        if tried.result and original:
            values |= {"passed": tried.result.passed, "closed": _closed(tried.result, original)}
        return ProbeResult(probe=TRAIN_ON, finding=f"With no change, {tried.text}"[:4000], values=values)

    def _crash_again(self, cause: Cause) -> ProbeResult:
        """A reward that failed once is at fault, whether or not it meets the same state again."""
        crash, tried = self._subject.crash, self._control(self._trained + self._first)
        assert crash is not None
        again = tried.crash and tried.crash.kind == crash.kind
        finding = f"Trained again, {tried.text}" if again else f"{crash.message} Trained again, {tried.text}"
        found = cause.name if again or crash.kind == "code" else None
        return ProbeResult(probe=cause.probe, finding=finding[:4000], cause=found)

    def _train(self, jobs: JobClient, folder: Path, steps: int, fix: ProposedFix | None) -> Tried:
        run, trial = self._run, self._subject.trial
        training = run.training(trial, steps, threads=run.most_threads)
        if fix:
            ppo, reward = training.ppo.changed(fix.ppo), fix.reward or training.reward
            training = replace(
                training, ppo=ppo, reward=reward, plugins=training.plugins and not fix.mend, parent=None
            )
        try:
            reached = jobs.train(
                folder, training, lambda _: jobs.stop_training() if run.control.stopping else None
            ).steps
            self.steps += reached - self._reached.get(folder, 0)
            self._reached[folder] = reached
            if run.control.stopping:
                raise JobCancelled
            return Tried(reached, self._evaluate(jobs, folder / CHECKPOINT, training.reward))
        except JobFailed as error:
            return Tried(steps, crash=Crash(error.kind, str(error)))

    def _evaluate(self, jobs: JobClient, policy: Path, reward: str | None) -> EvalResult | None:
        """On other episodes than those that decide a recovery. None if the trial itself has no result."""
        run, subject = self._run, self._subject
        if not ((own := subject.result) and subject.evaluation):
            return None
        seeds = run.seeds("probes", BATCH_EPISODES if own.criteria else RETURN_EPISODES)
        with tempfile.TemporaryDirectory(prefix="p2p-") as scratch:
            made = jobs.evaluate(
                Path(scratch), policy, seeds, own.seconds, reward, reward is None, run.most_threads
            )
            self.steps, trajectory = self.steps + made.steps, Path(scratch) / TRAJECTORY
            if own.criteria and own.idle_report:
                return by_criteria("", own.criteria, jobs.judge(own.criteria, trajectory), own.idle_report)
            earned = step_rewards(jobs, reward, [trajectory])[0].returns() if reward else made.returns
        rivals = null_rivals(run, subject.trial, own.seconds) | {"the policy before": subject.evaluation}
        return by_return("", own.seconds, {"policy": sum(earned.values())} | returns_of(run, reward, rivals))


def _closed(result: EvalResult, other: EvalResult) -> float:
    """The share of the way to the goal that it comes, from the nearer of `other` and doing nothing."""
    start = min(shortfall(other), shortfall(other, idle=True) or shortfall(other))
    return 1 - shortfall(result) / start if start else 0.0


def _is_better(result: EvalResult | None, other: EvalResult | None) -> bool:
    if not (result and other):
        return False
    if not (result.report and other.report):
        return result.passed and not (other.passed and "the policy before" in other.returns)
    if result.passed:
        return other.report.pass_share <= LUCKY_SHARE
    return _closed(result, other) >= CLOSED and shortfall(other) - shortfall(result) >= LEAST_GAIN
