"""Takes a case one round on: from a trial's facts to an approved correction, or to a conclusion."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from p2p.diagnosis import agent, rules
from p2p.diagnosis.checks import Situation, check
from p2p.diagnosis.concluding import conclude
from p2p.diagnosis.facts import Subject, gather
from p2p.diagnosis.probing import Prober
from p2p.envs.robot import Robot
from p2p.envs.shot import Shot
from p2p.jobs.faults import JobFailed
from p2p.jobs.lab import Lab
from p2p.jobs.studio import NoRenderer, Studio, Take
from p2p.models.errors import BudgetSpent, ModelError
from p2p.store.session import Session
from p2p.store.triage import (
    Case,
    Round,
    TriageAnswered,
    TriageDecided,
    TriageExamined,
    TriagePrescribed,
    TriageProbed,
)
from p2p.training.presets import preset_for

if TYPE_CHECKING:
    from p2p.models.client import Client

STILLS, POLL_SECONDS = 8, 0.2


@dataclass
class Casework:
    """On the session's last case. Every step skips what the log shows to be done."""

    session: Session
    lab: Lab
    robot: Robot
    overtaken: Callable[[], bool]
    """Asked between steps: whether to stop waiting for an approval. It raises if the session must halt."""
    client: "Client | None" = None
    studio: Studio | None = None
    """Given if the client is a vision model."""
    has_reviser: bool = False

    @property
    def _case(self) -> Case:
        return self.session.history.triage.cases[-1]

    def advance(self, subject: Subject, may_retrain: bool) -> bool:
        """True if a correction is approved and waits for its retraining. If not, the case is concluded."""
        case, round = self._case, self._examine(subject)
        standing = round.examined.standing
        # A return alone cannot show that a run is healthy, only that a correction has helped.
        if not (standing and standing.passed and (standing.criteria or round.number > 1)):
            self._inquire(subject, round)
        affordable = may_retrain and len(case.applied) < case.oversight.max_retrains
        if round.prescription and affordable and self._approved(round):
            return True
        self.session.emit(conclude(self.session.id, case, self.has_reviser))
        return False

    def _examine(self, subject: Subject) -> Round:
        rounds = self._case.rounds
        if not rounds or rounds[-1].retrained_in:
            facts, steps, reference = gather(self.session, self.robot, subject)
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
        if not (self.studio and standing) or (standing.passed and standing.criteria):
            return []
        episode = standing.report.typical_episode if standing.report else 0
        take = Take(self.session.trajectory(standing.evaluation), episode)
        # Denser at the start, where a failing policy falls.
        times = (np.linspace(0, 1, STILLS) ** 2 * min(standing.seconds, 10)).tolist()
        try:
            sheets = self.studio.sheets(take.trajectory.parent / "triage", [take], Shot(), times)
        except (NoRenderer, JobFailed) as error:
            self.session.notice(f"Triage goes on without frames. {error}")
            return []
        return [self.session.relative(sheet) for sheet in sheets]

    def _inquire(self, subject: Subject, round: Round) -> None:
        session, case, prober = self.session, self._case, Prober(self.session, self.lab, subject.trial)
        while not round.prescription and not (
            round.decisions and round.decisions[-1].decision.action == "hold"
        ):
            self.overtaken()
            situation = Situation(
                subject.trial,
                preset_for(self.robot).ppo,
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

    def _approved(self, round: Round) -> bool:
        case = self._case
        self.session.catch_up()
        if not round.answer and case.oversight.approval == "auto":
            self.session.emit(
                TriageAnswered(case=case.number, round=round.number, approved=True, by="policy")
            )
        while not (round.answer or self.overtaken()):
            self.session.stage(f"Triage waits for approval: p2p approve {self.session.id} [--decline]")
            time.sleep(POLL_SECONDS)
            self.session.catch_up()
        return bool(round.answer and round.answer.approved)
