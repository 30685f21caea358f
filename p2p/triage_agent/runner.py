"""Takes a case one round on: from a trial's facts, through probes, to an approved fix or a conclusion."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from p2p.envs.shot import Shot
from p2p.llm.errors import BudgetSpent, ModelError
from p2p.runner.run import Run
from p2p.store.session import Session
from p2p.triage_agent import agent
from p2p.triage_agent.decisions import Situation, check, decide_by_rules
from p2p.triage_agent.evaluation import Subject
from p2p.triage_agent.events import (
    Case,
    Round,
    TriageAnswered,
    TriageConcluded,
    TriageDecided,
    TriageExamined,
    TriageFixProposed,
    TriageProbed,
    triage_of,
)
from p2p.triage_agent.facts import TrainingProgress, gather_facts
from p2p.triage_agent.probe_client import ProbeClient
from p2p.triage_agent.probes import CAUSES, PROBES
from p2p.triage_agent.records import Outcome, Recovery
from p2p.triage_agent.schedule import has_approved_fix, may_retrain
from p2p.workers.errors import JobFailed
from p2p.workers.render_client import NoRenderer, Take

if TYPE_CHECKING:
    from p2p.llm.client import ModelClient

STILLS, POLL_SECONDS = 8, 0.2
NO_INTENT = "It has no criteria, so give --intent or --criteria to check its reward against what you meant."


@dataclass
class TriageRunner:
    """On the session's last case. Every step skips what the log shows to be done."""

    run: Run
    client: "ModelClient | None"
    sees: bool
    """Whether the client is a vision model."""
    has_reviser: bool
    """Whether faults of the reward go to its author, as they do in the loop."""

    @property
    def session(self) -> Session:
        return self.run.session

    @property
    def _case(self) -> Case:
        return triage_of(self.session.history).cases[-1]

    def advance(self, subject: Subject) -> None:
        """Concludes the case, unless a fix is approved and waits for its retraining."""
        case, round = self._case, self._examine(subject)
        result = round.examined.standing
        # A return alone cannot show that a run is healthy, only that a fix has helped.
        if not (result and result.passed and (result.criteria or round.number > 1)):
            self._find_fix(subject, round)
        if round.prescription and may_retrain(self.session.history) and case.retrains_left:
            self._await_answer(round)
        if not has_approved_fix(self.session.history):
            self.session.emit(conclude(self.session.id, case, self.has_reviser))

    def _examine(self, subject: Subject) -> Round:
        rounds = self._case.rounds
        if not rounds or rounds[-1].retrained_in:
            facts, steps, reference = gather_facts(self.session, self.run.robot, subject)
            self.session.emit(
                TriageExamined(
                    trial=subject.trial.plan.id,
                    steps=steps,
                    facts=facts,
                    standing=subject.result,
                    reference=reference,
                    frames=tuple(self._frames(subject)),
                )
            )
        return rounds[-1]

    def _frames(self, subject: Subject) -> list[str]:
        result = subject.result
        if not (self.sees and result) or (result.passed and result.criteria):
            return []
        episode = result.report.typical_episode if result.report else 0
        take = Take(self.session.trajectory(result.evaluation), episode)
        # Denser at the start, where a failing policy falls.
        times = (np.linspace(0, 1, STILLS) ** 2 * min(result.seconds, 10)).tolist()
        try:
            sheets = self.run.renders.sheets(take.trajectory.parent / "triage", [take], Shot(), times)
        except (NoRenderer, JobFailed) as error:
            self.session.notice(f"Triage goes on without frames. {error}")
            return []
        return [self.session.relative(sheet) for sheet in sheets]

    def _find_fix(self, subject: Subject, round: Round) -> None:
        session, case, probes = self.session, self._case, ProbeClient(self.run, subject.trial)
        while not round.prescription and not (
            round.decisions and round.decisions[-1].decision.action == "hold"
        ):
            self.run.control.check()
            situation = Situation(
                subject.trial,
                subject.trial.candidate.preset(self.run.robot).ppo,
                round.examined.facts,
                round.readings,
                case.rounds[:-1],
                max(case.probes_left, 0),
                self.has_reviser,
            )
            session.emit(decided := self._decide(situation, round))
            if name := decided.decision.correction:
                session.emit(TriageFixProposed(prescription=situation.propose_fix(name)))
            elif decided.decision.probes:
                for reading in probes.probe(subject, round.examined, decided.decision.probes):
                    session.emit(TriageProbed(reading=reading))

    def _decide(self, situation: Situation, round: Round) -> TriageDecided:
        if self.client and len(round.decisions) < agent.MOST_DECISIONS:
            key = f"triage/{self._case.number}/{round.number}/{len(round.decisions) + 1}"
            try:
                decision = agent.decide(self.client, self.session, situation, key, round.examined.frames)
                return TriageDecided(by=self.client.model, decision=decision)
            except (ModelError, BudgetSpent) as error:
                self.session.notice(f"Triage goes on by its rules, without the model: {error}")
                self.client = None
        check(decision := decide_by_rules(situation), situation)
        return TriageDecided(by="rules", decision=decision)

    def _await_answer(self, round: Round) -> None:
        case = self._case
        self.session.catch_up()
        if not round.answer and case.oversight.approval == "auto":
            self.session.emit(
                TriageAnswered(case=case.number, round=round.number, approved=True, by="policy")
            )
        while not (round.answer or self.run.control.budget_spent or self.session.history.has_new_direction):
            self.run.control.check()
            self.session.stage(f"Triage waits for approval: p2p approve {self.session.id} [--decline]")
            time.sleep(POLL_SECONDS)
            self.session.catch_up()


def conclude(session_id: str, case: Case, has_reviser: bool) -> TriageConcluded:
    """It follows from the probes and the evaluation, never from a model's word."""
    round, result = case.rounds[-1], case.rounds[-1].examined.standing
    recovery: Recovery | None = None
    if case.applied:
        recovery = "recovered" if result and result.passed else "not_recovered"
    if recovery == "recovered" and result:
        return TriageConcluded(outcome="diagnosed", recovery=recovery, text=f"Recovered. {result.text}")
    outcome, text = (
        ("diagnosed", _what_next(session_id, case, has_reviser)) if round.confirmed else _without_cause(case)
    )
    if recovery:
        return TriageConcluded(outcome="diagnosed", recovery=recovery, text=f"Not recovered. {text}")
    return TriageConcluded(outcome=outcome, text=text)


def _what_next(session_id: str, case: Case, has_reviser: bool) -> str:
    round = case.rounds[-1]
    assert round.confirmed and round.confirmed.cause
    cause = CAUSES[round.confirmed.cause]
    if has_reviser and cause.area == "reward":
        step = "The evidence goes to the reward's author."
    elif round.answer and not round.answer.approved:
        step = "The correction was declined."
    elif round.prescription and len(case.applied) >= case.oversight.max_retrains:
        step = "The budget for retraining is spent."
    elif round.prescription:
        step = f"`p2p triage {session_id} --repair` corrects it and retrains."
    elif any(made.cause == cause.name for made in case.applied):
        step = "Its correction did not clear it."
    else:
        step = cause.advice or "No correction was made."
    return f"{cause.text} {step}"


def _without_cause(case: Case) -> tuple[Outcome, str]:
    """No probe of its last round is abnormal."""
    round = case.rounds[-1]
    examined, result, progress = (
        round.examined,
        round.examined.standing,
        TrainingProgress(round.examined.facts),
    )
    if result and result.passed and result.criteria:
        return "hold", "The policy passes its criteria, so there is nothing to correct."
    taken = sum(reading.measured for reading in round.readings)
    probed = f"{taken} of {len(PROBES)} probes gave a reading, and none is abnormal."
    note = f" {NO_INTENT}" if result and not result.criteria else ""
    if any(fact.id.startswith("crash.") for fact in examined.facts):
        return "inconclusive", f"The trial crashed, and nothing explains it. {probed}"
    if result and result.passed:
        return "hold", f"It has learned. {probed}{note}"
    if case.probes_left <= 0 and len(round.readings) < len(PROBES):
        return "inconclusive", f"The budget for probes is spent. {probed}"
    if progress.improving and progress.transfers:
        return "hold", f"It is still improving, so train it for longer. {probed}{note}"
    # On some robots, doing nothing returns more than a healthy policy does for a long time.
    if progress.short or (progress.young and progress.transfers and result and not result.criteria):
        return "hold", f"{examined.steps:,} steps are too few to expect much. {probed}{note}"
    return "inconclusive", f"It has not reached its goal, and no cause is confirmed. {probed}{note}"
