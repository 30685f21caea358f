"""All that is known of a trial before any probe, beside a healthy reference where there is one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from p2p.envs.robot import Robot
from p2p.scheduler.files import METRICS
from p2p.store.history import Evaluation, History, Trial
from p2p.store.session import Session
from p2p.training.presets import preset_for
from p2p.triage_agent.evaluation import merit
from p2p.triage_agent.events import TriageConcluded, as_triage_event, triage_of
from p2p.triage_agent.probes.incentives import CLEARLY_WORSE
from p2p.triage_agent.records import EvalResult, Fact
from p2p.triage_agent.telemetry import read_updates, training_facts

SHORT_STEPS = 80_000
"""A healthy run this short may show no progress at all."""
MOST_SESSIONS, MOST_HISTORIES = 200, 10
CLEAR_GAP = 0.4
YOUNG_ROUNDS = 2
"""Until then, a healthy learner may rest on a plateau that it will leave."""


@dataclass(frozen=True)
class Crash:
    kind: str
    message: str


@dataclass(frozen=True)
class Subject:
    """A trial as it comes to triage."""

    trial: Trial
    crash: Crash | None = None
    standing: EvalResult | None = None
    evaluation: Evaluation | None = None
    idle: Evaluation | None = None
    """Doing nothing, over the same horizon."""


class Progress:
    """What the facts say of how training went."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        known = {fact.id: fact.value for fact in facts if fact.value is not None}
        self.short = known.get("train.steps", 0) < SHORT_STEPS
        self.young = known.get("train.rounds", 0) < YOUNG_ROUNDS
        self.learned = known.get("train.gain", 0) > 0.25 or known.get("episodes.growth", 1) > 1.5
        self.improving = self.learned and (
            known.get("train.late_gain", 0) > 0.05 or known.get("episodes.late_growth", 1) > 1.05
        )
        self.transfers = known.get("eval.transfer_gap", 0) <= CLEAR_GAP


def horizon_steps(trial: Trial, robot: Robot) -> int:
    return max(round(trial.candidate.episode_seconds(robot) / robot.dt), 1)


def gather(session: Session, robot: Robot, subject: Subject) -> tuple[list[Fact], int, str | None]:
    """The facts, the steps that they cover, and the id of the reference session."""
    trial, horizon = subject.trial, horizon_steps(subject.trial, robot)
    updates = read_updates(session.trial_folder(trial.plan.id) / METRICS)
    facts, steps = (
        training_facts(updates, horizon, trial.plan.ppo.n_envs),
        updates[-1].steps if updates else 0,
    )
    healthy: dict[str, float | None] = {}
    if reference := _healthy_twin(session, trial):
        other, twin = reference
        theirs = read_updates(session.store.folder(other) / "trials" / twin.plan.id / METRICS, steps)
        healthy = {fact.id: fact.value for fact in training_facts(theirs, horizon, twin.plan.ppo.n_envs)}
    usual_std = math.exp(preset_for(robot).ppo.log_std_init)
    healthy = {"ppo.first_std": usual_std, "ppo.last_std": usual_std} | healthy
    facts = [fact.model_copy(update={"reference": healthy.get(fact.id)}) for fact in facts]
    text = "The steps trained, in rounds of the robot's preset. A healthy run needs about one to four."
    facts.append(Fact(id="train.rounds", value=steps / preset_for(robot).rung_steps, text=text))
    facts += _settings(trial, robot)
    if subject.standing:
        facts += _evaluation(subject.standing, facts)
    if crash := subject.crash:
        facts.append(Fact(id=f"crash.{crash.kind}", value=1, text=crash.message))
        if " is nan" in crash.message or "inf at" in crash.message:
            facts.append(Fact(id="crash.not_finite", value=1, text="The crash names a non-finite value."))
    return facts, steps, reference[0] if reference else None


def _settings(trial: Trial, robot: Robot) -> Iterator[Fact]:
    preset = preset_for(robot).ppo
    for name, value in trial.plan.ppo:
        if value != (usual := getattr(preset, name)):
            figure, reference = (v if isinstance(v, int | float) else None for v in (value, usual))
            text = f"Set to {value}; the preset has {usual}."
            yield Fact(id=f"setting.{name}", value=figure, reference=reference, text=text)


def _evaluation(standing: EvalResult, training: Sequence[Fact]) -> list[Fact]:
    known, gap = {fact.id: fact.value for fact in training}, 0.0
    facts = [Fact(id="eval.passed", value=standing.passed, text=standing.text)]
    trained, spread = known.get("train.reward"), known.get("train.reward_spread")
    if standing.step_reward is not None and trained is not None and spread:
        gap = (trained - standing.step_reward) / spread
        text = (
            f"The saved policy earns {standing.step_reward:.3g} a step in evaluation, against "
            f"{trained:.3g} in training. The gap is in spreads. Below {CLEAR_GAP} is healthy, and a "
            "young policy that needs its noise to move can be a little above."
        )
        facts.append(Fact(id="eval.transfer_gap", value=gap, text=text))
    if (nearer := merit(standing)) is None:
        return facts
    text = "How much nearer to the criteria the policy is than doing nothing; 1 is a criterion's whole scale."
    facts.append(Fact(id="eval.merit", value=nearer, text=text))
    if nearer < CLEARLY_WORSE and gap <= CLEAR_GAP and Progress(training).learned:
        text = "The policy earns its reward in evaluation too, yet is this much worse than doing nothing."
        facts.append(Fact(id="eval.paid_for_worse", value=-nearer, text=text))
    assert standing.criteria and standing.report and standing.idle_report
    for c, own, idle in zip(
        standing.criteria.measured, standing.report.measured, standing.idle_report.measured, strict=True
    ):
        nothing = "never happens" if idle.typical is None else f"gives {idle.typical:.3g}"
        text = f"{c.sentence} Needs {c.goal()}; met in {own.met} episodes. Doing nothing {nothing}."
        facts.append(Fact(id=f"criterion.{c.name}", value=own.typical, text=text))
    return facts


def _healthy_twin(session: Session, trial: Trial) -> tuple[str, Trial] | None:
    """The newest other session that passed with this robot and this reward, from a fresh start."""
    store, request, read = session.store, session.history.request, 0
    others = [s for s in store.summaries() if s.env == request.env and s.id != session.id]
    for other in others[:MOST_SESSIONS] if not trial.plan.warm_from else ():
        ends = [as_triage_event(event) for *_, event in store.events(other.id, 0, "triage_concluded")]
        if not (other.passed or any(isinstance(e, TriageConcluded) and e.outcome == "hold" for e in ends)):
            continue
        history = store.history(other.id)
        twin = _healthy_trial(history) if history.request.env_kwargs == request.env_kwargs else None
        if twin and twin.candidate.source == trial.candidate.source and not twin.plan.warm_from:
            return other.id, twin
        if (read := read + 1) == MOST_HISTORIES:
            break
    return None


def _healthy_trial(history: History) -> Trial | None:
    if history.passed and history.best and history.best.evaluation:
        return history.trial_of(history.best.evaluation)
    case = triage_of(history).last
    examined = case.rounds[0].examined if case and case.rounds and not case.confirmed else None
    return (
        history.trials[examined.trial]
        if examined and examined.standing and examined.standing.passed
        else None
    )
