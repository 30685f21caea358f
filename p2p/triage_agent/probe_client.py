"""The controller's way to the probes, which run confined."""

from collections.abc import Sequence

from p2p.runner.run import Run
from p2p.store.history import Trial
from p2p.triage_agent.evaluation import Subject, merit
from p2p.triage_agent.events import TriageExamined
from p2p.triage_agent.facts import TrainingProgress
from p2p.triage_agent.probes import PROBES
from p2p.triage_agent.probes.crashes import CRASH, SETUP
from p2p.triage_agent.probes.registry import not_measured
from p2p.triage_agent.records import ProbeInput, ProbeResult, ProbeResults
from p2p.workers.errors import JobFailed


class ProbeClient:
    def __init__(self, run: Run, trial: Trial) -> None:
        self._session, self._jobs, self._training = run.session, run.jobs, run.training(trial, None)
        self._preset = trial.candidate.preset(run.robot).ppo
        checkpoint = run.learner(trial)
        # Reward code can write there, and a link would have the probes granted whatever it points to.
        self._checkpoint = checkpoint if checkpoint.is_file() and not checkpoint.is_symlink() else None

    def probe(self, subject: Subject, examined: TriageExamined, names: Sequence[str]) -> list[ProbeResult]:
        """In order, until one is abnormal."""
        brief = self._brief(subject, examined)
        spec = self._training.spec() | {"brief": brief.model_dump(), "probes": list(names)}
        read = [
            path for path in (brief.checkpoint, *self._training.files, *brief.trajectories.values()) if path
        ]
        try:
            readings = self._jobs.run(
                ProbeResults, "p2p.triage_agent.job:main", spec, read=read, cores=0, learns=True
            ).readings
        except JobFailed as error:
            if len(names) == 1:
                return [self._failed(names[0], error, brief)]
            # Alone, each shows whether it was the one.
            [first] = self.probe(subject, examined, names[:1])
            return [first] if first.cause else [first, *self.probe(subject, examined, names[1:])]
        # The worker ran the reward, so its word is checked.
        for name, reading in zip(names, readings, strict=False):
            if reading.probe != name or reading.cause not in (None, *(c.name for c in PROBES[name].causes)):
                return [
                    self._failed(names[0], JobFailed("code", "The probe's report makes no sense."), brief)
                ]
        return readings[: len(names)] or [
            self._failed(names[0], JobFailed("code", "It gave no report."), brief)
        ]

    @staticmethod
    def _failed(name: str, error: JobFailed, brief: ProbeInput) -> ProbeResult:
        cause = {"code": CRASH, "setup": SETUP}.get(error.kind)
        again = cause and error.kind == brief.fault and cause in PROBES[name].causes
        reading = cause.found(f"It fails again. {error}") if cause and again else not_measured(str(error))
        return reading.model_copy(update={"probe": name})

    def _brief(self, subject: Subject, examined: TriageExamined) -> ProbeInput:
        progress, result = TrainingProgress(examined.facts), subject.result
        judged = {name: e for name, e in (("policy", subject.evaluation), ("idle", subject.idle)) if e}
        criteria = result.criteria if result else None
        return ProbeInput(
            preset=self._preset,
            checkpoint=self._checkpoint,
            chained=subject.trial.plan.chained,
            steps=examined.steps,
            fault=subject.crash.kind if subject.crash else None,
            crash=subject.crash.message if subject.crash else "",
            learned=progress.learned,
            settled=not (progress.short or progress.young or progress.improving),
            aided=progress.aided,
            judged_seconds=criteria.seconds if criteria else None,
            idle_passes=bool(criteria and criteria.idle_passes),
            merit=merit(result) if result else None,
            trajectories={name: self._session.trajectory(e.id) for name, e in judged.items()},
            stock_returns={name: e.made.stock_returns for name, e in judged.items()},
        )
