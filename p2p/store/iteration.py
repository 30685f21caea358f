"""The parts of a session's history: its iterations, their trials, and the evaluations of those."""

from dataclasses import dataclass, field
from statistics import mean

from p2p.judges.code_judge import CodeReport
from p2p.judges.verdict import Verdict
from p2p.store import events as ev
from p2p.store import steering
from p2p.training.results import Reached, Update


@dataclass
class Trial:
    plan: ev.TrialPlan
    iteration: int
    candidate: ev.Candidate
    rungs: dict[int, Reached] = field(default_factory=dict)
    updates: list[Update] = field(default_factory=list)
    goal_steps: int | None = None
    failure: ev.TrialFailed | None = None

    def progress(self, event: ev.Progressed) -> None:
        kept, steps = self.updates, event.update.steps
        if kept and kept[-1].steps >= steps:  # after a resume, steps since the checkpoint are trained again
            kept = [update for update in kept if update.steps < steps]
        self.updates, self.goal_steps = [*kept, event.update], event.goal_steps

    @property
    def reached(self) -> Reached:
        marks: list[Reached | Update] = [
            Reached(steps=0, seconds=0),
            *self.rungs.values(),
            *self.updates[-1:],
        ]
        furthest = max(marks, key=lambda mark: mark.steps)
        return Reached(steps=furthest.steps, seconds=furthest.seconds)

    @property
    def ran_on(self) -> str:
        """Its simulators and devices, in the order that it met them."""
        return ", then ".join(
            dict.fromkeys(reached.ran_on for reached in self.rungs.values() if reached.ran_on)
        )

    def level(self, rung: int) -> float:
        """The highest that its curriculum had reached by the end of that rung."""
        end = self.rungs[rung].steps if rung in self.rungs else 0
        return max((update.lesson or 0 for update in self.updates if update.steps <= end), default=0)

    def return_at(self, steps: int) -> float | None:
        """The mean training return over the last few reports up to `steps`."""
        returns = [
            u.episode_return for u in self.updates if u.steps <= steps and u.episode_return is not None
        ]
        return mean(returns[-3:]) if returns else None


@dataclass
class Evaluation:
    made: ev.Evaluated
    version: int = 0
    """Of the criteria that held when its episodes were drawn."""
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
    overrule: steering.Overruled | None = None
    outdated: bool = False
    """The criteria have changed since its verdict."""
    first_judged_at: int = 0
    last_judged_at: int = 0
    """The places in the log of its first verdict and of its newest."""

    @property
    def number(self) -> int:
        return self.proposed.iteration

    @property
    def overruled(self) -> steering.Overruled | None:
        """The person's word on it, if that still holds."""
        lapsed = self.overrule and self.decided and self.overrule.version < self.decided.version
        return None if lapsed and self.overrule and self.overrule.passed else self.overrule

    @property
    def rejected(self) -> bool:
        return bool(self.overruled and not self.overruled.passed)

    @property
    def verdict(self) -> Verdict | None:
        """The judges', under any overrule. One by earlier criteria is no pass."""
        verdict = self.decided.verdict if self.decided else None
        if verdict and self.outdated:
            return verdict.model_copy(update={"passed": False, "awaits_video": None})
        if verdict and self.overruled:
            return verdict.model_copy(update={"passed": self.overruled.passed, "awaits_video": None})
        return verdict

    @property
    def rank(self) -> tuple[bool, bool, bool, float, float, int]:
        """Of equals, a reward by hand comes first, and so does triage's repair of a `train` session."""
        passed, awaits_video, share, score = self.verdict.rank if self.verdict else (False, False, 0.0, 0.0)
        by_hand = self.proposed.candidates[0].edit == "by_hand"
        newness = self.number * (by_hand or self.verdict is None)
        return passed, not self.rejected, awaits_video, share, score, newness
