"""A session's state: what its events add up to."""

from dataclasses import dataclass, field
from statistics import mean

from p2p.jobs.results import Reached, Update
from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria
from p2p.models.calls import ModelCall
from p2p.store import events as ev
from p2p.store.request import Request

CLEAR_GAIN = 0.02


@dataclass
class Trial:
    plan: ev.TrialPlan
    iteration: int
    candidate: ev.Candidate
    rungs: dict[int, Reached] = field(default_factory=dict)
    updates: list[Update] = field(default_factory=list)
    goal_steps: int | None = None
    failure: ev.TrialFailed | None = None

    @property
    def reached(self) -> Reached:
        marks: list[Reached | Update] = [
            Reached(steps=0, seconds=0),
            *self.rungs.values(),
            *self.updates[-1:],
        ]
        furthest = max(marks, key=lambda mark: mark.steps)
        return Reached(steps=furthest.steps, seconds=furthest.seconds)

    def return_at(self, steps: int) -> float | None:
        """The mean training return over the last few reports up to `steps`."""
        returns = [
            u.episode_return for u in self.updates if u.steps <= steps and u.episode_return is not None
        ]
        return mean(returns[-3:]) if returns else None


@dataclass
class Evaluation:
    made: ev.Evaluated
    reports: dict[int, CodeReport] = field(default_factory=dict)
    """By criteria version."""
    replayed: ev.Replayed | None = None
    rendered: ev.Rendered | None = None
    watched: list[ev.Watched] = field(default_factory=list)
    diagnoses: list[ev.Diagnosed] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.made.id

    @property
    def report(self) -> CodeReport:
        """Under the newest criteria that it was scored by."""
        return self.reports[max(self.reports)]


@dataclass
class Iteration:
    proposed: ev.Proposed
    trials: list[Trial]
    raced: ev.Raced | None = None
    decided: ev.Decided | None = None

    @property
    def number(self) -> int:
        return self.proposed.iteration


class History:
    request: Request

    def __init__(self) -> None:
        self.status: ev.Status = "running"
        self.reason = self.stage = ""
        self.created = self.running_seconds = self.train_seconds = self._last_time = 0.0
        self.versions: list[ev.CriteriaFrozen] = []
        self.iterations: list[Iteration] = []
        self.trials: dict[str, Trial] = {}
        self.evaluations: dict[str, Evaluation] = {}
        self.calls: list[ModelCall] = []
        self.notices: list[str] = []
        self._training: set[str] = set()

    def apply(self, event: ev.Event, time: float) -> None:
        if not isinstance(event, ev.Requested):
            self._pass_time(event, time)
        match event:
            case ev.Started():
                self.request, self.created = event.request, time
            case ev.Resumed():
                self.request = self.request.model_copy(update={"budget": event.budget})
                self.status, self.reason = "running", ""
            case ev.Stopped():
                self.status, self.reason, self.stage = event.status, event.reason, ""
            case ev.Stage():
                self.stage = event.text
            case ev.Notice():
                self.notices.append(event.text)
            case ev.ModelCalled():
                self.calls.append(event.call)
            case ev.CriteriaFrozen():
                self.versions.append(event)
            case ev.Proposed():
                trials = [
                    Trial(plan, event.iteration, event.candidates[plan.candidate]) for plan in event.trials
                ]
                self.iterations.append(Iteration(event, trials))
                self.trials = self.trials | {trial.plan.id: trial for trial in trials}
            case ev.Progressed():
                trial = self.trials[event.trial]
                # After a resume, the steps since the last checkpoint are trained again.
                trial.updates = [*(u for u in trial.updates if u.steps < event.update.steps), event.update]
                trial.goal_steps = event.goal_steps
            case ev.Trained():
                self.trials[event.trial].rungs |= {event.rung: event.reached}
            case ev.TrialFailed():
                self.trials[event.trial].failure = event
            case ev.Evaluated():
                # Replaced, not changed: other threads may be iterating over it.
                self.evaluations = self.evaluations | {event.id: Evaluation(event)}
            case ev.Scored():
                self.evaluations[event.evaluation].reports[event.version] = event.report
            case ev.Raced():
                self.iterations[event.iteration - 1].raced = event
            case ev.Replayed():
                self.evaluations[event.evaluation].replayed = event
            case ev.Rendered():
                self.evaluations[event.evaluation].rendered = event
            case ev.Watched():
                self.evaluations[event.evaluation].watched.append(event)
            case ev.Diagnosed():
                self.evaluations[event.evaluation].diagnoses.append(event)
            case ev.Decided():
                self.iterations[event.iteration - 1].decided = event

    def _pass_time(self, event: ev.Event, time: float) -> None:
        """Count the seconds in which a controller ran, and those in which any trial trained."""
        if isinstance(event, ev.Started | ev.Resumed):
            self._training, self._last_time = set(), time
        else:
            self.running_seconds += time - self._last_time
            self.train_seconds += (time - self._last_time) * bool(self._training)
        self._last_time = time
        if isinstance(event, ev.Progressed):
            self._training.add(event.trial)
        elif isinstance(event, ev.Trained | ev.TrialFailed):
            self._training.discard(event.trial)

    @property
    def version(self) -> int:
        """Of the criteria, from 1. It is 0 until they are frozen, and in a `train` session."""
        return len(self.versions)

    @property
    def criteria(self) -> Criteria:
        return self.versions[-1].criteria

    @property
    def best(self) -> ev.Decided | None:
        """The best result so far. Of equals, the earliest."""
        decided = [it.decided for it in self.iterations if it.decided and it.decided.evaluation]
        return max(decided, key=lambda d: d.verdict.rank if d.verdict else (), default=None)

    @property
    def passed(self) -> bool:
        return bool(self.best and self.best.verdict and self.best.verdict.passed)

    @property
    def stalled(self) -> bool:
        """The last iteration brought no clear gain over those before it."""
        scores = [
            it.decided.verdict.score if it.decided and it.decided.verdict else 0.0 for it in self.iterations
        ]
        return len(scores) > 1 and scores[-1] < max(scores[:-1]) + CLEAR_GAIN

    @property
    def env_steps(self) -> int:
        """Of training and of evaluation."""
        trained = sum(trial.reached.steps for trial in self.trials.values())
        return trained + sum(evaluation.made.steps for evaluation in self.evaluations.values())

    @property
    def cost_usd(self) -> float:
        """Of the calls whose price is known."""
        return sum(call.cost_usd or 0.0 for call in self.calls)

    def trial_of(self, evaluation: str) -> Trial:
        trial = self.evaluations[evaluation].made.trial
        assert trial is not None
        return self.trials[trial]

    def rungs_of(self, trial: Trial) -> list[Evaluation]:
        """Its scored evaluations in order, without the confirming ones."""
        ids = (evaluation_id(trial.plan.id, rung) for rung in sorted(trial.rungs))
        return [self.evaluations[id] for id in ids if id in self.evaluations and self.evaluations[id].reports]

    def null(self, policy: str) -> Evaluation:
        """The do-nothing or random rollout over the criteria's horizon."""
        return self.evaluations[null_id(policy, self.criteria.seconds)]


def evaluation_id(trial: str, rung: int) -> str:
    return f"{trial}-rung{rung}"


def null_id(policy: str, seconds: float) -> str:
    return f"{policy}-{seconds:g}s"
