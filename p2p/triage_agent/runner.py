"""Takes a case one round on: from a trial's facts to an approved correction, or to a conclusion."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from p2p.envs.shot import Shot
from p2p.llm.errors import BudgetSpent, ModelError
from p2p.runner.run import Run
from p2p.store.session import Session
from p2p.training.presets import preset_for
from p2p.triage_agent import agent, rules
from p2p.triage_agent.checks import Situation, check
from p2p.triage_agent.concluding import conclude
from p2p.triage_agent.events import (
    Case,
    Round,
    TriageAnswered,
    TriageDecided,
    TriageExamined,
    TriagePrescribed,
    TriageProbed,
    triage_of,
)
from p2p.triage_agent.facts import Subject, gather
from p2p.triage_agent.probing import Prober
from p2p.triage_agent.schedule import has_approved_fix, may_retrain
from p2p.workers.errors import JobFailed
from p2p.workers.render_client import NoRenderer, Take

if TYPE_CHECKING:
    from p2p.llm.client import Client

STILLS, POLL_SECONDS = 8, 0.2


@dataclass
class TriageRunner:
    """On the session's last case. Every step skips what the log shows to be done."""

    run: Run
    client: "Client | None"
    sees: bool
    """Whether the client is a vision model."""
    has_reviser: bool

    @property
    def session(self) -> Session:
        return self.run.session

    @property
    def _case(self) -> Case:
        return triage_of(self.session.history).cases[-1]

    def advance(self, subject: Subject) -> None:
        """Concludes the case, unless a fix is approved and waits for its retraining."""
        case, round = self._case, self._examine(subject)
        standing = round.examined.standing
        # A return alone cannot show that a run is healthy, only that a correction has helped.
        if not (standing and standing.passed and (standing.criteria or round.number > 1)):
            self._inquire(subject, round)
        if round.prescription and may_retrain(self.session.history) and case.retrains_left:
            self._await_answer(round)
        if not has_approved_fix(self.session.history):
            self.session.emit(conclude(self.session.id, case, self.has_reviser))

    def _examine(self, subject: Subject) -> Round:
        rounds = self._case.rounds
        if not rounds or rounds[-1].retrained_in:
            facts, steps, reference = gather(self.session, self.run.robot, subject)
            self.session.emit(
                TriageExamined(
                    trial=subject.trial.plan.id,
                    steps=steps,
                    facts=facts,
                    standing=subject.standing,
                    reference=reference,
                    frames=tuple(self._frames(subject)),
                )
            )
        return rounds[-1]

    def _frames(self, subject: Subject) -> list[str]:
        standing = subject.standing
        if not (self.sees and standing) or (standing.passed and standing.criteria):
            return []
        episode = standing.report.typical_episode if standing.report else 0
        take = Take(self.session.trajectory(standing.evaluation), episode)
        # Denser at the start, where a failing policy falls.
        times = (np.linspace(0, 1, STILLS) ** 2 * min(standing.seconds, 10)).tolist()
        try:
            sheets = self.run.renders.sheets(take.trajectory.parent / "triage", [take], Shot(), times)
        except (NoRenderer, JobFailed) as error:
            self.session.notice(f"Triage goes on without frames. {error}")
            return []
        return [self.session.relative(sheet) for sheet in sheets]

    def _inquire(self, subject: Subject, round: Round) -> None:
        session, case, prober = self.session, self._case, Prober(self.run, subject.trial)
        while not round.prescription and not (
            round.decisions and round.decisions[-1].decision.action == "hold"
        ):
            self.run.control.check()
            situation = Situation(
                subject.trial,
                preset_for(self.run.robot).ppo,
                round.examined.facts,
                round.readings,
                case.rounds[:-1],
                max(case.probes_left, 0),
                self.has_reviser,
            )
            session.emit(decided := self._decide(situation, round))
            if name := decided.decision.correction:
                session.emit(TriagePrescribed(prescription=situation.prescribe(name)))
            elif decided.decision.probes:
                for reading in prober.probe(subject, round.examined, decided.decision.probes):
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
        check(decision := rules.decide(situation), situation)
        return TriageDecided(by="rules", decision=decision)

    def _await_answer(self, round: Round) -> None:
        case = self._case
        self.session.catch_up()
        if not round.answer and case.oversight.approval == "auto":
            self.session.emit(
                TriageAnswered(case=case.number, round=round.number, approved=True, by="policy")
            )
        while not (round.answer or self.run.control.budget_spent or self.session.history.redirected):
            self.run.control.check()
            self.session.stage(f"Triage waits for approval: p2p approve {self.session.id} [--decline]")
            time.sleep(POLL_SECONDS)
            self.session.catch_up()
