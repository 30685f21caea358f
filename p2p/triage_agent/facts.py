"""What is known of a trial before any probe: its training figures, settings, evaluation and any crash.

`survey.py` adds what other rollouts show of its reward and its robot.
"""

import inspect
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median

from pydantic import ValidationError

from p2p.envs.catalog import ENV_IDS, Env
from p2p.envs.robot import Robot
from p2p.runner.run import Run
from p2p.scheduler import files
from p2p.scheduler.files import METRICS
from p2p.settings import Settings
from p2p.store.history import Trial
from p2p.training.results import TermStats, Update
from p2p.triage_agent.evaluation import Subject, merit, shortfall, shortfalls
from p2p.triage_agent.records import EvalResult, Fact

SHORT_STEPS = 80_000
"""A healthy run this short may show no progress at all."""
ENOUGH_SECONDS = 5.0
MOST_BYTES, MOST_TERMS, HUGE = 64 << 20, 12, 1e12
Figure = tuple[str, float | None, str]


class TrainingProgress:
    """What the facts say of how training went."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        known = {fact.id: fact.value for fact in facts if fact.value is not None}
        self.short = known.get("train.steps", 0) < SHORT_STEPS * known.get("train.action_repeat", 1)
        self.learned = known.get("train.gain", 0) > 0.25 or known.get("episodes.growth", 1) > 1.5
        rising = known.get("train.late_gain", 0) > 0.05 or known.get("episodes.late_growth", 1) > 1.05
        # Each lesson is harder, so under a curriculum the reward may stay level or fall.
        self.improving = (self.learned and rising) or known.get("curriculum.late_gain", 0) > 0


def as_facts(figures: Iterable[Figure]) -> list[Fact]:
    """Without those that could not be worked out."""
    return [
        Fact(id=id, value=max(-HUGE, min(value, HUGE)), text=text)
        for id, value, text in figures
        if value is not None and not math.isnan(value)
    ]


def gather_facts(run: Run, subject: Subject) -> tuple[list[Fact], int]:
    """And the steps that they cover."""
    trial, robot = subject.trial, run.robot
    updates = read_updates(run.session.trial_folder(trial.plan.id) / METRICS)
    facts, steps = training_facts(updates, trial, robot), updates[-1].steps if updates else 0
    text = "The steps trained, in rounds of the robot's preset. A healthy run needs about one to four."
    facts.append(Fact(id="train.rounds", value=steps / trial.candidate.preset(robot).rung_steps, text=text))
    facts += [*_settings(trial, robot), *_arguments(run.session.env)]
    step = robot.dt * next((fact.value or 1 for fact in facts if fact.id == "train.action_repeat"), 1)
    text = "The seconds that the discount looks ahead."
    facts.append(Fact(id="train.foresight", value=step / max(1 - trial.plan.ppo.gamma, 1e-6), text=text))
    if dry_run := trial.candidate.dry_run:
        text = (
            f"The numbers that `observe` adds to the policy's inputs: {', '.join(dry_run.inputs) or 'none'}."
        )
        facts.append(Fact(id="train.inputs", value=sum(dry_run.inputs.values()), text=text))
    if (plugins := Settings().worker_plugins) and not trial.plan.mends:
        facts.append(Fact(id="train.plug_ins", value=None, text=f"Training runs under {plugins}."))
    if subject.result:
        facts += as_facts(_evaluation(subject.result)) + as_facts(_over_rounds(run, trial))
        facts += [*_criteria(subject.result), _horizon(trial, robot, subject.result)]
    if crash := subject.crash:
        facts.append(Fact(id=f"crash.{crash.kind}", value=1, text=crash.message))
    return facts, steps


def _figures(*values: object) -> list[float | None]:
    return [float(value) if isinstance(value, int | float) else None for value in values]


def _settings(trial: Trial, robot: Robot) -> Iterator[Fact]:
    preset = trial.candidate.preset(robot)
    for name, value in trial.plan.ppo:
        if value != (usual := getattr(preset.ppo, name)) and not (
            name == "quick_physics" and preset.quick_search
        ):
            figure, reference = _figures(value, usual)
            text = f"Set to {value}; the preset has {usual}."
            yield Fact(id=f"setting.{name}", value=figure, reference=reference, text=text)


def _arguments(env: Env) -> Iterator[Fact]:
    """Those of a Gymnasium robot that are not its defaults."""
    if not (env.id in ENV_IDS and env.kwargs):
        return
    defaults = inspect.signature(type(Env(env.id).load_model().env)).parameters
    for name, value in env.kwargs.items():
        if name in defaults and value != (usual := defaults[name].default):
            figure, reference = _figures(value, usual)
            text = f"Set to {value}; Gymnasium has {usual}."
            yield Fact(id=f"argument.{name}", value=figure, reference=reference, text=text)


def _evaluation(result: EvalResult) -> Iterator[Figure]:
    yield "eval.passed", result.passed, result.text
    yield "eval.merit", merit(result), "How much nearer to the goal the policy is than doing nothing."
    if result.report:
        yield "eval.pass_share", result.report.pass_share, "The share of episodes that meet the criteria."
        text = "Its mean distance from the criteria; 1 is a criterion's whole scale."
        yield "eval.shortfall", shortfall(result), text


def _horizon(trial: Trial, robot: Robot, result: EvalResult) -> Fact:
    due = result.seconds if result.criteria else robot.episode_seconds
    seconds = trial.candidate.episode_seconds(robot)
    # A steady task is learned from a few seconds of it, however long the judge watches.
    text = f"Training episodes last {seconds:g} s: this share of the judged ones, or of {ENOUGH_SECONDS:g} s."
    share = seconds / min(due, ENOUGH_SECONDS)
    return Fact(id="episodes.horizon_share", value=share, reference=due, text=text)


def _over_rounds(run: Run, trial: Trial) -> Iterator[Figure]:
    """For a trial that was judged as it trained."""
    history = run.history
    rungs = [rung for rung in history.rungs_of(trial) if history.version in rung.reports]
    if len(rungs) < 2:
        return
    best, last = min(rungs[:-1], key=lambda rung: shortfalls(history.criteria, rung.report).mean()), rungs[-1]
    before, after = (trial.return_at(rung.made.trained_steps) for rung in (best, last))
    if before is not None and after is not None and after > before:
        lost = (
            shortfalls(history.criteria, last.report).mean()
            - shortfalls(history.criteria, best.report).mean()
        )
        text = f"How much worse it got while its return rose from {before:.3g} to {after:.3g}."
        yield "eval.decline", float(lost), text


def _criteria(result: EvalResult) -> Iterator[Fact]:
    if not (result.criteria and result.report and result.idle_report):
        return
    for c, own, idle in zip(
        result.criteria.measured, result.report.measured, result.idle_report.measured, strict=True
    ):
        nothing = "never happens" if idle.typical is None else f"gives {idle.typical:.3g}"
        text = f"{c.sentence} Needs {c.goal()}; met in {own.met} episodes. Doing nothing {nothing}."
        yield Fact(id=f"criterion.{c.name}", value=own.typical, text=text)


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
    episodes = _episodes(updates, horizon, ppo.n_envs * repeat)
    return as_facts([*_learner(updates), *_recipe(updates, trial, repeat), *_reward(updates), *episodes])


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
    yield "ppo.clip_fraction", _median(updates, "clip_fraction"), "Its median. Healthy: 0.02 to 0.35."
    yield "ppo.first_std", _median(first, "std"), "The policy's std after one update."
    yield "ppo.last_std", _median(updates[-1:], "std"), "The policy's std at the end."
    late = _median(last, "explained_variance")
    yield "ppo.explained_variance", late, "The critic's, late in training. A healthy run's can be negative."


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
    # Until training is well older than its episodes, only the short ones have had time to end.
    ripe = [u for u in updates if u.episode_steps and u.episode_steps < u.steps / batch_steps / 2]
    if (early := _lengths(ripe[:2])) and ripe[0].terminated_share:
        yield "episodes.growth", end / early, "Late episodes' length, over that of the first full sample."
        if earlier:
            yield "episodes.late_growth", end / earlier, "The same, in the last quarter."
