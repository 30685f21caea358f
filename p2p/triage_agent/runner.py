"""Takes a case one round on: from a trial's facts, through probes, to an approved fix or a conclusion."""

import shutil
import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from p2p.envs.shot import Shot
from p2p.llm.errors import BudgetSpent, ModelError
from p2p.runner.run import Run
from p2p.store.session import Session
from p2p.triage_agent import agent
from p2p.triage_agent.causes import CAUSES, TRAIN_ON
from p2p.triage_agent.causes.registry import Known
from p2p.triage_agent.conclusion import conclude
from p2p.triage_agent.counterfactual import Counterfactuals, probe_folder
from p2p.triage_agent.decisions import Situation, check, decide_by_rules
from p2p.triage_agent.evaluation import Subject
from p2p.triage_agent.events import (
    Case,
    Round,
    TriageAnswered,
    TriageDecided,
    TriageExamined,
    TriageFixProposed,
    TriageProbed,
    triage_of,
)
from p2p.triage_agent.facts import gather_facts
from p2p.triage_agent.records import Decision
from p2p.triage_agent.schedule import has_approved_fix, may_retrain
from p2p.triage_agent.survey import survey
from p2p.workers.errors import JobFailed
from p2p.workers.render_client import NoRenderer, Take

if TYPE_CHECKING:
    from p2p.llm.client import ModelClient

STILLS, POLL_SECONDS = 8, 0.2
LOOP_PROBES = 2
"""In a round of a case that the loop opened."""


@dataclass
class TriageRunner:
    """On the session's last case. Every step skips what the log shows to be done."""

    run: Run
    client: "ModelClient | None"
    sees: bool
    """Whether the client is a vision model."""
    in_loop: bool
    """See `Situation`."""

    @property
    def session(self) -> Session:
        return self.run.session

    @property
    def _case(self) -> Case:
        return triage_of(self.session.history).cases[-1]

    def advance(self, subject: Subject) -> None:
        """Concludes the case, unless a fix is approved and waits for its retraining."""
        case, round = self._case, self._examine(subject)
        if not _is_settled(subject, round.number):
            self._find_fix(subject, round)
        fix, history = round.prescription, self.session.history
        if fix and may_retrain(history) and case.retrains_left and not (fix.changes_task and self.in_loop):
            self._await_answer(round)
        if not has_approved_fix(self.session.history):
            self.session.emit(conclude(self.session.id, case, self.in_loop))

    def _examine(self, subject: Subject) -> Round:
        rounds = self._case.rounds
        if not rounds or rounds[-1].retrained_in:
            (facts, steps), simulated = gather_facts(self.run, subject), 0
            if not _is_settled(subject, len(rounds) + 1):
                self.session.stage("Triage: comparing the reward with the goal")
                surveyed, simulated = survey(self.run, subject)
                facts += surveyed
            self.session.emit(
                TriageExamined(
                    trial=subject.trial.plan.id,
                    steps=steps,
                    facts=facts,
                    standing=subject.result,
                    env_steps=simulated,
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
        run, session, case, trial = self.run, self.session, self._case, subject.trial
        preset, folder = trial.candidate.preset(run.robot).ppo, probe_folder(run, case.number, round.number)
        known = Known(trial, preset, round.examined.facts, round.examined.standing, session.env.kwargs)
        probes = Counterfactuals(run, subject, round.examined.steps, folder, brief=self.in_loop)
        while not round.prescription and not (
            round.decisions and round.decisions[-1].decision.action == "hold"
        ):
            left = 0 if run.control.stopping else self._probes_left(round)
            run.control.check()
            situation = Situation(known, round.readings, case.rounds[:-1], left, self.in_loop)
            session.emit(decided := self._decide(situation, round))
            if name := decided.decision.correction:
                session.emit(TriageFixProposed(prescription=situation.propose_fix(name)))
            else:
                self._probe(probes, known, decided.decision)
        shutil.rmtree(folder / TRAIN_ON, ignore_errors=True)

    def _probes_left(self, round: Round) -> int:
        left = self._case.probes_left
        return max(min(left, LOOP_PROBES - len(round.readings)) if self.in_loop else left, 0)

    def _probe(self, probes: Counterfactuals, known: Known, decision: Decision) -> None:
        """In order, until one confirms its cause."""
        terms = {CAUSES[held.cause].probe: held.term for held in reversed(decision.hypotheses)}
        for name in decision.probes:
            self.session.stage(f"Triage: {name.replace('_', ' ')}")
            before, reading = probes.steps, probes.probe(name, replace(known, term=terms.get(name)))
            self.session.emit(TriageProbed(reading=reading, env_steps=probes.steps - before))
            if reading.cause or self.run.control.stopping:
                return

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
        while not (round.answer or self.run.control.stopping):
            self.session.stage(f"Triage waits for approval: p2p approve {self.session.id} [--decline]")
            time.sleep(POLL_SECONDS)
            self.session.catch_up()
        self.run.control.check()


def _is_settled(subject: Subject, round: int) -> bool:
    """A return alone cannot show that a run is healthy, only that a fix has helped."""
    result = subject.result
    return bool(result and result.passed and (result.criteria or round > 1))
