"""Triage's events, and the evidence chains that they add up to.

A case is one run of triage. It has a round for each trial that it examines: the first, then each retraining.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from p2p.jobs.results import Mend, Reading
from p2p.store.findings import Decision, Fact, Link, Outcome, Oversight, Prescription, Recovery, Standing


class TriageOpened(Link):
    """With the number of the last case, it takes that case up again."""

    kind: Literal["triage_opened"] = "triage_opened"
    case: int
    oversight: Oversight


class TriageExamined(Link):
    """It begins a round. After a retraining, `standing` says whether that recovered."""

    kind: Literal["triage_examined"] = "triage_examined"
    trial: str
    steps: int
    facts: list[Fact]
    standing: Standing | None = None
    """None if the trial left no policy to evaluate."""
    reference: str | None = None
    """The healthy session that the facts are compared with."""
    frames: tuple[str, ...] = ()
    """Sheets of stills, as a vision model was shown them."""


class TriageDecided(Link):
    kind: Literal["triage_decided"] = "triage_decided"
    by: str
    """`rules`, or the model's name."""
    decision: Decision


class TriageProbed(Link):
    kind: Literal["triage_probed"] = "triage_probed"
    reading: Reading


class TriagePrescribed(Link):
    kind: Literal["triage_prescribed"] = "triage_prescribed"
    prescription: Prescription


class TriageAnswered(Link):
    """Any process may write it. The first answer stands."""

    kind: Literal["triage_answered"] = "triage_answered"
    case: int
    round: int
    approved: bool
    by: Literal["policy", "person"] = "person"


class TriageApplied(Link):
    """The correction holds from this iteration on, which is its retraining."""

    kind: Literal["triage_applied"] = "triage_applied"
    iteration: int


class TriageConcluded(Link):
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
    | TriagePrescribed
    | TriageAnswered
    | TriageApplied
    | TriageConcluded
)


@dataclass
class Round:
    number: int
    examined: TriageExamined
    steps: list[TriageDecided | TriageProbed] = field(default_factory=list)
    """Each decision, followed by the probes that it led to."""
    prescription: Prescription | None = None
    answer: TriageAnswered | None = None
    retrained_in: int | None = None
    """The iteration."""

    @property
    def decisions(self) -> list[TriageDecided]:
        return [step for step in self.steps if isinstance(step, TriageDecided)]

    @property
    def readings(self) -> list[Reading]:
        return [step.reading for step in self.steps if isinstance(step, TriageProbed)]

    @property
    def confirmed(self) -> Reading | None:
        """The abnormal reading that was acted on, or else the first."""
        abnormal = [reading for reading in self.readings if reading.cause]
        acted_on = [r for r in abnormal if self.prescription and r.cause == self.prescription.cause]
        return next(iter(acted_on + abnormal), None)


@dataclass
class Case:
    number: int
    oversight: Oversight
    rounds: list[Round] = field(default_factory=list)
    conclusion: TriageConcluded | None = None
    """None while it is under way, or if it was interrupted."""

    @property
    def confirmed(self) -> list[Reading]:
        return [round.confirmed for round in self.rounds if round.confirmed]

    @property
    def applied(self) -> list[Prescription]:
        return [round.prescription for round in self.rounds if round.prescription and round.retrained_in]

    @property
    def probes_left(self) -> int:
        return self.oversight.max_probes - sum(len(round.readings) for round in self.rounds)


@dataclass(frozen=True)
class Pending:
    """A correction that nobody has approved or declined."""

    case: int
    round: int
    prescription: Prescription
    awaited: bool
    """Whether triage stopped to ask. If not, an approval takes effect at the next `p2p triage --repair`."""


class Triage:
    def __init__(self) -> None:
        self.cases: list[Case] = []

    def apply(self, event: TriageEvent) -> None:
        match event:
            case TriageOpened() if event.case > len(self.cases):
                self.cases.append(Case(event.case, event.oversight))
            case TriageOpened():
                self.cases[-1].oversight, self.cases[-1].conclusion = event.oversight, None
            case TriageExamined():
                rounds = self.cases[-1].rounds
                rounds.append(Round(len(rounds) + 1, event))
            case TriageDecided() | TriageProbed():
                self.cases[-1].rounds[-1].steps.append(event)
            case TriagePrescribed():
                self.cases[-1].rounds[-1].prescription = event.prescription
            case TriageAnswered():
                asked = self.cases[event.case - 1].rounds[event.round - 1]
                asked.answer = asked.answer or event
            case TriageApplied():
                self.cases[-1].rounds[-1].retrained_in = event.iteration
            case TriageConcluded():
                self.cases[-1].conclusion = event

    @property
    def last(self) -> Case | None:
        return self.cases[-1] if self.cases else None

    @property
    def pending(self) -> Pending | None:
        case = self.last
        if not (case and case.rounds and (round := case.rounds[-1]).prescription) or round.answer:
            return None
        return Pending(case.number, round.number, round.prescription, awaited=case.conclusion is None)

    @property
    def ppo(self) -> dict[str, Any]:
        """The corrected settings, which hold for every later trial."""
        return {name: v for case in self.cases for done in case.applied for name, v in done.ppo.items()}

    @property
    def mends(self) -> list[Mend]:
        """Likewise."""
        return [done.mend for case in self.cases for done in case.applied if done.mend]
