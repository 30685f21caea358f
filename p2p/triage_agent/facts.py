"""What is known of a trial before any probe: its training figures, settings, evaluation and any crash.

Where the store has a healthy run of the same reward, each figure has that run's as its reference.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median

from pydantic import ValidationError

from p2p.envs.robot import Robot
from p2p.scheduler import files
from p2p.scheduler.files import METRICS
from p2p.store.history import History, Trial
from p2p.store.session import Session
from p2p.training.results import TermStats, Update
from p2p.triage_agent.evaluation import Subject, merit
from p2p.triage_agent.events import TriageConcluded, as_triage_event, triage_of
from p2p.triage_agent.probes.incentives import CLEARLY_WORSE
from p2p.triage_agent.records import EvalResult, Fact

SHORT_STEPS = 80_000
"""A healthy run this short may show no progress at all."""
MOST_SESSIONS, MOST_HISTORIES = 200, 10
CLEAR_GAP = 0.4
YOUNG_ROUNDS = 2
"""Until then, a healthy learner may rest on a plateau that it will leave."""
MOST_BYTES, MOST_TERMS, HUGE = 64 << 20, 12, 1e12
Figure = tuple[str, float | None, str]


class TrainingProgress:
    """What the facts say of how training went."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        known = {fact.id: fact.value for fact in facts if fact.value is not None}
        self.short = known.get("train.steps", 0) < SHORT_STEPS * known.get("train.action_repeat", 1)
        self.young = known.get("train.rounds", 0) < YOUNG_ROUNDS
        self.learned = known.get("train.gain", 0) > 0.25 or known.get("episodes.growth", 1) > 1.5
        rising = known.get("train.late_gain", 0) > 0.05 or known.get("episodes.late_growth", 1) > 1.05
        # Each lesson is harder, so under a curriculum the reward may stay level or fall.
        self.improving = (self.learned and rising) or known.get("curriculum.late_gain", 0) > 0
        self.aided = (
            bool({"train.guided", "train.chained"} & known.keys()) or known.get("curriculum.level", 1) < 1
        )
        self.transfers = known.get("eval.transfer_gap", 0) <= CLEAR_GAP


def gather_facts(session: Session, robot: Robot, subject: Subject) -> tuple[list[Fact], int, str | None]:
    """The facts, the steps that they cover, and the id of the reference session."""
    trial, preset = subject.trial, subject.trial.candidate.preset(robot)
    updates = read_updates(session.trial_folder(trial.plan.id) / METRICS)
    facts, steps = training_facts(updates, trial, robot), updates[-1].steps if updates else 0
    healthy: dict[str, float | None] = {}
    if reference := _healthy_reference(session, trial):
        other, twin = reference
        theirs = read_updates(session.store.folder(other) / "trials" / twin.plan.id / METRICS, steps)
        healthy = {fact.id: fact.value for fact in training_facts(theirs, twin, robot)}
    usual_std = math.exp(preset.ppo.log_std_init)
    healthy = {"ppo.first_std": usual_std, "ppo.last_std": usual_std} | healthy
    facts = [fact.model_copy(update={"reference": healthy.get(fact.id)}) for fact in facts]
    text = "The steps trained, in rounds of the robot's preset. A healthy run needs about one to four."
    facts.append(Fact(id="train.rounds", value=steps / preset.rung_steps, text=text))
    facts += _settings(trial, robot)
    if subject.result:
        facts += _evaluation_facts(subject.result, facts)
    if crash := subject.crash:
        facts.append(Fact(id=f"crash.{crash.kind}", value=1, text=crash.message))
        if " is nan" in crash.message or "inf at" in crash.message:
            facts.append(Fact(id="crash.not_finite", value=1, text="The crash names a non-finite value."))
    return facts, steps, reference[0] if reference else None


def _settings(trial: Trial, robot: Robot) -> Iterator[Fact]:
    preset = trial.candidate.preset(robot).ppo
    for name, value in trial.plan.ppo:
        if value != (usual := getattr(preset, name)):
            figure, reference = (v if isinstance(v, int | float) else None for v in (value, usual))
            text = f"Set to {value}; the preset has {usual}."
            yield Fact(id=f"setting.{name}", value=figure, reference=reference, text=text)


def _evaluation_facts(result: EvalResult, training: Sequence[Fact]) -> list[Fact]:
    progress = TrainingProgress(training)
    known, gap = {fact.id: fact.value for fact in training}, 0.0
    facts = [Fact(id="eval.passed", value=result.passed, text=result.text)]
    trained, spread = known.get("train.reward"), known.get("train.reward_spread")
    if result.step_reward is not None and trained is not None and spread and not progress.aided:
        gap = (trained - result.step_reward) / spread
        text = (
            f"The saved policy earns {result.step_reward:.3g} a step in evaluation, against "
            f"{trained:.3g} in training. The gap is in spreads. Below {CLEAR_GAP} is healthy, and a "
            "young policy that needs its noise to move can be a little above."
        )
        facts.append(Fact(id="eval.transfer_gap", value=gap, text=text))
    if (nearer := merit(result)) is None:
        return facts
    text = "How much nearer to the criteria the policy is than doing nothing; 1 is a criterion's whole scale."
    facts.append(Fact(id="eval.merit", value=nearer, text=text))
    if nearer < CLEARLY_WORSE and gap <= CLEAR_GAP and progress.learned and not progress.aided:
        text = "The policy earns its reward in evaluation too, yet is this much worse than doing nothing."
        facts.append(Fact(id="eval.paid_for_worse", value=-nearer, text=text))
    assert result.criteria and result.report and result.idle_report
    for c, own, idle in zip(
        result.criteria.measured, result.report.measured, result.idle_report.measured, strict=True
    ):
        nothing = "never happens" if idle.typical is None else f"gives {idle.typical:.3g}"
        text = f"{c.sentence} Needs {c.goal()}; met in {own.met} episodes. Doing nothing {nothing}."
        facts.append(Fact(id=f"criterion.{c.name}", value=own.typical, text=text))
    return facts


def _healthy_reference(session: Session, trial: Trial) -> tuple[str, Trial] | None:
    """The newest other session that passed with this robot, reward and route, from a fresh start."""
    store, request, read = session.store, session.history.request, 0
    others = [s for s in store.summaries() if s.env == request.env and s.id != session.id]
    for other in others[:MOST_SESSIONS] if not trial.plan.warm_from else ():
        ends = [as_triage_event(event) for *_, event in store.events(other.id, 0, "triage_concluded")]
        if not (other.passed or any(isinstance(e, TriageConcluded) and e.outcome == "hold" for e in ends)):
            continue
        history = store.history(other.id)
        twin = _healthy_trial(history) if history.request.environment == request.environment else None
        if twin and _how_trained(twin) == _how_trained(trial) and not twin.plan.warm_from:
            return other.id, twin
        if (read := read + 1) == MOST_HISTORIES:
            break
    return None


def _how_trained(trial: Trial) -> tuple:
    return trial.candidate.source, trial.plan.route, trial.plan.chained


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


def read_updates(metrics: Path, up_to: float = math.inf) -> list[Update]:
    """The file is a worker's, so lines that make no sense are skipped. After a resume, steps repeat."""
    updates: list[Update] = []
    for line in files.read_tail(metrics, MOST_BYTES).splitlines():
        with suppress(ValidationError):
            update = Update.model_validate_json(line)
            while updates and updates[-1].steps >= update.steps:
                updates.pop()
            updates.append(update)
    return [update for update in updates if update.steps <= up_to and update.terms]


def training_facts(updates: Sequence[Update], trial: Trial, robot: Robot) -> list[Fact]:
    if not updates:
        return []
    ppo, repeat = trial.plan.ppo, 1
    if trial.candidate.pd:  # `steps` counts control steps, and an episode's length counts actions
        between = min(b - a for a, b in pairwise([0, *(update.steps for update in updates)]))
        repeat = max(between // ppo.steps_per_update, 1)
    horizon = max(round(trial.candidate.episode_seconds(robot) / robot.dt / repeat), 1)
    figures = (
        *_learner(updates),
        *_recipe(updates, trial, repeat),
        *_reward(updates),
        *_episodes(updates, horizon, ppo.n_envs * repeat),
    )
    return [
        Fact(id=id, value=max(-HUGE, min(value, HUGE)), text=text)
        for id, value, text in figures
        if value is not None and not math.isnan(value)
    ]


def _quarters(updates: Sequence[Update]) -> tuple[Sequence[Update], Sequence[Update]]:
    """The last quarter of training, and the one before."""
    size = max(len(updates) // 4, 1)
    return updates[-size:], updates[-2 * size : -size] or updates[-size:]


def _median(updates: Sequence[Update], name: str) -> float | None:
    values = [update.ppo[name] for update in updates if name in update.ppo]
    return median(values) if values else None


def _learner(updates: Sequence[Update]) -> Iterator[Figure]:
    first, (last, _) = updates[:1], _quarters(updates)
    yield "train.steps", updates[-1].steps, f"Steps trained, in {len(updates)} updates."
    yield "train.blow_ups", updates[-1].diverged, "Simulations that blew up."
    yield "ppo.kl", _median(updates, "approx_kl"), "The median KL of an update. Healthy: 0.002 to 0.05."
    yield "ppo.first_kl", _median(first, "approx_kl"), "The same of the first update."
    yield "ppo.clip_fraction", _median(updates, "clip_fraction"), "Its median. Healthy: 0.02 to 0.35."
    start, end = _median(first, "std"), _median(updates[-1:], "std")
    yield "ppo.first_std", start, "The policy's std after one update."
    yield "ppo.last_std", end, "The policy's std at the end."
    if start and end and min(start, end) > 0 and len(updates) > 1:
        yield "ppo.std_change", abs(math.log(end) - math.log(start)), "How far the log std moved."
    early, late = _median(updates[1:4], "explained_variance"), _median(last, "explained_variance")
    yield "ppo.first_explained_variance", early, "The critic's, in updates 2 to 4."
    yield "ppo.explained_variance", late, "The critic's, late in training. A healthy run's can be negative."
    yield "ppo.first_value_loss", _median(updates[1:4], "value_loss"), "In updates 2 to 4."
    yield "ppo.value_loss", _median(last, "value_loss"), "Late in training."
    if early is not None and late is not None:
        yield "ppo.critic_gain", late - early, "The rise in explained variance."


def _recipe(updates: Sequence[Update], trial: Trial, repeat: int) -> Iterator[Figure]:
    if trial.candidate.pd:
        text = "Actions are joint targets for a PD law, each held for this many control steps."
        yield "train.action_repeat", repeat, f"{text} Rewards and episode lengths count actions."
    if trial.plan.route != "reward":
        text = (
            f"It follows its {trial.plan.route}. Training adds the track_* terms, starts most episodes "
            "part of the way through and ends those that stray, so short episodes are healthy."
        )
        yield "train.guided", 1, text
    if trial.plan.chained:
        text = "Each stage trains a network on short episodes of its own, and these figures mix them all."
        yield "train.chained", 1, text
    if (level := updates[-1].lesson) is not None:
        yield "curriculum.level", level, "From 0 to 1. Below 1 it trains on an easier task than is judged."
        before = _quarters(updates)[1][-1].lesson or 0
        yield "curriculum.late_gain", level - before, "Its rise in the last quarter. Any rise is progress."


def _per_step(updates: Sequence[Update]) -> float:
    return fmean(sum(term.mean for term in update.terms.values()) for update in updates)


def _spread(updates: Sequence[Update]) -> float:
    return fmean(math.hypot(*(t.std * (t.min != t.max) for t in update.terms.values())) for update in updates)


def _size(term: TermStats) -> float:
    return math.hypot(term.mean, term.std)


def _reward(updates: Sequence[Update]) -> Iterator[Figure]:
    first, (last, before) = updates[:2], _quarters(updates)
    spread = max(_spread(first), _spread(last))
    yield "start.reward", _per_step(first), "Reward per step in the first two updates."
    yield "start.reward_spread", _spread(first), "Its spread (standard deviation) under plain noise."
    yield "train.reward", _per_step(updates[-2:]), "Reward per step in the last two updates."
    yield "train.reward_spread", spread, "Its standard deviation, early or late, whichever is larger."
    if spread:
        yield "train.gain", (_per_step(last) - _per_step(first)) / spread, "The reward's rise, in spreads."
        yield (
            "train.late_gain",
            (_per_step(last) - _per_step(before)) / spread,
            "The same, in the last quarter.",
        )
    opening, closing = updates[0].terms, updates[-1].terms
    names = sorted(opening.keys() & closing.keys(), key=lambda name: (-_size(opening[name]), name))
    if rest := sum(_size(opening[name]) for name in names[1:]):
        text = f"The size of the largest term, {names[0]!r}, over the rest together, at the start."
        yield "terms.dominance", _size(opening[names[0]]) / rest, text
    flat = [name for name in names if opening[name].min == opening[name].max == closing[name].mean]
    yield "terms.flat", len(flat), f"Terms that never vary: {', '.join(flat) or 'none'}."
    for name in names[:MOST_TERMS]:
        was, now = opening[name], closing[name]
        text = f"Its last mean per step (std {now.std:.3g}). At first: {was.mean:.3g} (std {was.std:.3g})."
        yield f"term.{name}", now.mean, text


def _lengths(updates: Sequence[Update]) -> float | None:
    steps = [update.episode_steps for update in updates if update.episode_steps]
    return fmean(steps) if steps else None


def _episodes(updates: Sequence[Update], horizon_steps: int, batch_steps: int) -> Iterator[Figure]:
    """`batch_steps` is how many of `Update.steps` one action in every environment counts for."""
    last, before = _quarters(updates)
    start, end, earlier = _lengths(updates[1:4] or updates), _lengths(last), _lengths(before)
    yield "start.episode_steps", start, "Steps per episode, of the few that had ended by update 4."
    yield "episodes.steps", end, f"Steps per training episode, late on. The horizon is {horizon_steps}."
    shares = [update.terminated_share for update in last if update.terminated_share is not None]
    if not (shares and end):
        return
    yield "episodes.terminated_share", fmean(shares), "The share of late episodes that a termination ended."
    if fmean(shares) < 0.5:
        # No episode can be older than the training itself.
        possible = min(horizon_steps, last[0].steps / batch_steps)
        yield "episodes.time_limit_share", end / possible, "Their length, as a share of what it could be."
    elif spread := _spread(last) or abs(_per_step(last)):
        text = "Minus the reward per step, in spreads. Above 0, each step alive is a loss."
        yield "episodes.cost_of_living", -_per_step(last) / spread, text
    # Until training is well older than its episodes, only the short ones have had time to end.
    ripe = [u for u in updates if u.episode_steps and u.episode_steps < u.steps / batch_steps / 2]
    if (early := _lengths(ripe[:2])) and ripe[0].terminated_share:
        yield "episodes.growth", end / early, "Late episodes' length, over that of the first full sample."
        if earlier:
            yield "episodes.late_growth", end / earlier, "The same, in the last quarter."
