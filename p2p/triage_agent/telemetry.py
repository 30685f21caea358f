"""Facts from a trial's training figures alone."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean, median

from pydantic import ValidationError

from p2p.scheduler import files
from p2p.training.results import TermStats, Update
from p2p.triage_agent.records import Fact

MOST_BYTES, MOST_TERMS, HUGE = 64 << 20, 12, 1e12
Figure = tuple[str, float | None, str]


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


def training_facts(updates: Sequence[Update], horizon_steps: int, n_envs: int) -> list[Fact]:
    if not updates:
        return []
    figures = (*_learner(updates), *_reward(updates), *_episodes(updates, horizon_steps, n_envs))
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


def _episodes(updates: Sequence[Update], horizon_steps: int, n_envs: int) -> Iterator[Figure]:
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
        possible = min(horizon_steps, last[0].steps / n_envs)
        yield "episodes.time_limit_share", end / possible, "Their length, as a share of what it could be."
    elif spread := _spread(last) or abs(_per_step(last)):
        text = "Minus the reward per step, in spreads. Above 0, each step alive is a loss."
        yield "episodes.cost_of_living", -_per_step(last) / spread, text
    # Until training is well older than its episodes, only the short ones have had time to end.
    ripe = [u for u in updates if u.episode_steps and u.episode_steps < u.steps / n_envs / 2]
    if (early := _lengths(ripe[:2])) and ripe[0].terminated_share:
        yield "episodes.growth", end / early, "Late episodes' length, over that of the first full sample."
        if earlier:
            yield "episodes.late_growth", end / earlier, "The same, in the last quarter."
