"""Triage's events, and the evidence chains that they add up to.

A case is one run of triage. It has a round for each trial that it examines: the first, then each retraining.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter

from p2p.store.events import Event, FeatureEvent
from p2p.store.history import History
from p2p.training.results import Fix
from p2p.triage_agent.records import (
    Decision,
    EvalResult,
    Fact,
    Outcome,
    ProbeResult,
    ProposedFix,
    Recovery,
    TriageLimits,
    TriageRequest,
)


class TriageStep(FeatureEvent):
    model_config = ConfigDict(extra="ignore", allow_inf_nan=False)


class TriageOpened(TriageStep):
    """With the number of the last case, it takes that case up again."""

    kind: Literal["triage_opened"] = "triage_opened"
    case: int
    oversight: TriageLimits
    request: TriageRequest | None = None
    """None when the loop opens it."""


class TriageExamined(TriageStep):
    """It begins a round. After a retraining, `standing` says whether that recovered."""

    kind: Literal["triage_examined"] = "triage_examined"
    trial: str
    steps: int
    facts: list[Fact]
    standing: EvalResult | None = None
    """None if the trial left no policy to evaluate."""
    reference: str | None = None
    """Only in store formats up to 3: the healthy session that the facts are compared with."""
    frames: tuple[str, ...] = ()
    """Sheets of stills, as a vision model was shown them."""
    env_steps: int = 0


class TriageDecided(TriageStep):
    kind: Literal["triage_decided"] = "triage_decided"
    by: str
    """`rules`, or the model's name."""
    decision: Decision


class TriageProbed(TriageStep):
    kind: Literal["triage_probed"] = "triage_probed"
    reading: ProbeResult
    env_steps: int = 0


class TriageFixProposed(TriageStep):
    kind: Literal["triage_prescribed"] = "triage_prescribed"
    prescription: ProposedFix


class TriageAnswered(TriageStep):
    """Any process may write it. The first answer stands."""

    kind: Literal["triage_answered"] = "triage_answered"
    case: int
    round: int
    approved: bool
    by: Literal["policy", "person"] = "person"


class TriageApplied(TriageStep):
    """The fix holds from this iteration on, which is its retraining."""

    kind: Literal["triage_applied"] = "triage_applied"
    iteration: int
    env_steps: int = 0
    """Minus those of the probe's training, if the retraining goes on from it and counts them as its own."""


class TriageMoved(TriageStep):
    """The fix changes the robot or its environment, so a new session retrains."""

    kind: Literal["triage_moved"] = "triage_moved"
    session: str


class TriageConcluded(TriageStep):
    kind: Literal["triage_concluded"] = "triage_concluded"
    outcome: Outcome
    recovery: Recovery | None = None
    """None if nothing was retrained."""
    text: str


TriageEvent = (
    TriageOpened
    | TriageExamined
    | TriageDecided
    | TriageProbed
    | TriageFixProposed
    | TriageAnswered
    | TriageApplied
    | TriageMoved
    | TriageConcluded
)
_EVENT: TypeAdapter[TriageEvent] = TypeAdapter(Annotated[TriageEvent, Field(discriminator="kind")])


def as_triage_event(event: Event) -> TriageEvent | None:
    """The store gives back a feature's events untyped."""
    if isinstance(event, TriageEvent):
        return event
    return _EVENT.validate_python(dict(event)) if event.kind.startswith("triage_") else None


@dataclass
class Round:
    number: int
    examined: TriageExamined
    steps: list[TriageDecided | TriageProbed] = field(default_factory=list)
    """Each decision, followed by the probes that it led to."""
    prescription: ProposedFix | None = None
    answer: TriageAnswered | None = None
    retrained_in: int | None = None
    """The iteration."""
    moved_to: str | None = None
    """Or the session."""

    @property
    def decisions(self) -> list[TriageDecided]:
        return [step for step in self.steps if isinstance(step, TriageDecided)]

    @property
    def readings(self) -> list[ProbeResult]:
        return [step.reading for step in self.steps if isinstance(step, TriageProbed)]

    @property
    def confirmed(self) -> ProbeResult | None:
        """The abnormal reading that was acted on, or else the first."""
        abnormal = [reading for reading in self.readings if reading.cause]
        acted_on = [r for r in abnormal if self.prescription and r.cause == self.prescription.cause]
        return next(iter(acted_on + abnormal), None)


@dataclass
class Case:
    number: int
    oversight: TriageLimits
    rounds: list[Round] = field(default_factory=list)
    conclusion: TriageConcluded | None = None
    """None while it is under way, or if it was interrupted."""
    request: TriageRequest | None = None
    opened_at: int = 0
    """The place in the log where it was last opened."""

    @property
    def confirmed(self) -> list[ProbeResult]:
        return [round.confirmed for round in self.rounds if round.confirmed]

    @property
    def applied(self) -> list[ProposedFix]:
        return [r.prescription for r in self.rounds if r.prescription and (r.retrained_in or r.moved_to)]

    @property
    def retrains_left(self) -> bool:
        return len(self.applied) < self.oversight.max_retrains

    @property
    def probes_left(self) -> int:
        return self.oversight.max_probes - sum(len(round.readings) for round in self.rounds)


@dataclass(frozen=True)
class PendingFix:
    """A fix that nobody has approved or declined."""

    case: int
    round: int
    prescription: ProposedFix
    awaited: bool
    """Whether triage stopped to ask. If not, an approval takes effect at the next `p2p triage --repair`."""


class TriageHistory:
    def __init__(self) -> None:
        self.cases: list[Case] = []

    def apply(self, stored: FeatureEvent, place: int) -> None:
        match event := as_triage_event(stored):
            case TriageOpened():
                if event.case > len(self.cases):
                    self.cases.append(Case(event.case, event.oversight))
                case = self.cases[-1]
                case.oversight, case.request, case.opened_at = event.oversight, event.request, place
                case.conclusion = None
            case TriageExamined():
                rounds = self.cases[-1].rounds
                rounds.append(Round(len(rounds) + 1, event))
            case TriageDecided() | TriageProbed():
                self.cases[-1].rounds[-1].steps.append(event)
            case TriageFixProposed():
                self.cases[-1].rounds[-1].prescription = event.prescription
            case TriageAnswered():
                asked = self.cases[event.case - 1].rounds[event.round - 1]
                asked.answer = asked.answer or event
            case TriageApplied():
                self.cases[-1].rounds[-1].retrained_in = event.iteration
            case TriageMoved():
                self.cases[-1].rounds[-1].moved_to = event.session
            case TriageConcluded():
                self.cases[-1].conclusion = event

    @property
    def last(self) -> Case | None:
        return self.cases[-1] if self.cases else None

    @property
    def pending(self) -> PendingFix | None:
        case = self.last
        if not (case and case.rounds and (round := case.rounds[-1]).prescription) or round.answer:
            return None
        return PendingFix(case.number, round.number, round.prescription, awaited=case.conclusion is None)

    @property
    def ppo(self) -> dict[str, Any]:
        """The settings that fixes have changed, which hold for every later trial."""
        return {name: v for case in self.cases for done in case.applied for name, v in done.ppo.items()}

    @property
    def patches(self) -> list[Fix]:
        """For `TrialPlan.mends`, which also hold for every later trial."""
        return [done.mend for case in self.cases for done in case.applied if done.mend]


def triage_of(history: History) -> TriageHistory:
    return history.view(TriageHistory)
