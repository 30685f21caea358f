"""Whether the reward agrees with the goal: each term against the judge, over the survey's rollouts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from p2p.judges.criteria import Criteria
from p2p.triage_agent.facts import MOST_TERMS, Figure
from p2p.triage_agent.reward_edits import is_about_falling
from p2p.workers.replay import StepRewards

POLICY, NOISE, IDLE, PLAN = "the policy", "noise", "doing nothing", "the plan"
BEST_EPISODES = 3
LEARNED = 0.2
"""A criterion was, if the policy misses it by this share of what doing nothing does, and another by more."""


@dataclass(frozen=True)
class Rollouts:
    """Of one kind. Every array has a row for each episode."""

    names: list[str]
    terms: np.ndarray
    """Each term's mean per step, until `terminated`."""
    peaks: np.ndarray
    """And the most that it pays in one step."""
    lasted: np.ndarray
    """The share of the steps that come before that."""
    effort: np.ndarray
    forward: np.ndarray
    missed: np.ndarray
    """By criterion: see `evaluation.misses`."""

    @classmethod
    def of(cls, trajectory: Path, paid: StepRewards, steps: int, missed: np.ndarray | None) -> "Rollouts":
        terms, counted = np.stack(list(paid.terms.values()), axis=2)[:, :steps], paid.counted[:, :steps]
        with np.load(trajectory) as stored:
            actions, speeds = (stored[name][:, 1 : counted.shape[1] + 1] for name in ("action", "com_vel"))
        return cls(
            list(paid.terms),
            (terms * counted[..., None]).sum(1) / counted.sum(1, keepdims=True).clip(1),
            np.where(counted[..., None], terms, terms[:, :1]).max(1),
            counted.mean(1),
            (np.square(actions).mean(2) * counted).sum(1) / counted.sum(1).clip(1),
            speeds[..., 0].mean(1),
            np.zeros((len(terms), 0)) if missed is None else missed,
        )


class Population:
    """All the episodes together. Each kind weighs the same, however many it has."""

    def __init__(self, kinds: Mapping[str, Rollouts]) -> None:
        self.kinds = kinds
        self.weights = np.concatenate(
            [np.full(len(r.terms), 1 / len(r.terms)) for r in kinds.values()]
        ) / len(kinds)
        self.kind = np.concatenate([[name] * len(r.terms) for name, r in kinds.items()])

    def __getitem__(self, field: str) -> np.ndarray:
        return np.concatenate([getattr(rollouts, field) for rollouts in self.kinds.values()])

    def spread(self, values: np.ndarray) -> float:
        spread = float(np.sqrt(self.weights @ np.square(values - self.weights @ values)))
        return spread if spread > 1e-6 * np.abs(values).max() else 0.0

    def correlation(self, a: np.ndarray, b: np.ndarray) -> float:
        """0 if either never varies."""
        scale = self.spread(a) * self.spread(b)
        return (
            float(self.weights @ ((a - self.weights @ a) * (b - self.weights @ b))) / scale if scale else 0.0
        )


def agreement_figures(kinds: Mapping[str, Rollouts], criteria: Criteria | None) -> Iterator[Figure]:
    episodes, names = Population(kinds), kinds[POLICY].names
    terms, lasted = episodes["terms"], episodes["lasted"]
    spreads = np.array([episodes.spread(column) for column in terms.T])
    yield (
        "termination.lasted",
        float(lasted.max()),
        "The most of an episode that any rollout gets past `terminated`.",
    )
    living = float(terms.sum(1)[episodes.kind != NOISE].max())
    yield (
        "reward.living",
        living,
        "The most that a step pays on average, before `terminated`, in any steady rollout.",
    )
    yield (
        "reward.spread",
        episodes.spread(terms.sum(1)),
        "How much its mean per step varies between rollouts.",
    )
    shown = np.argsort(-np.maximum(spreads, 1e-3 * np.abs(terms).max(0)))[:MOST_TERMS]
    for index in shown:
        id, column = f"term.{names[index]}", terms[:, index]
        means = ", ".join(
            f"{rollouts.terms[:, index].mean():.3g} for {name}" for name, rollouts in kinds.items()
        )
        yield f"{id}.spread", spreads[index], f"How much it varies between rollouts. A step pays {means}."
        yield f"{id}.most", float(column.max()), "The most that it pays a step, over any rollout."
        yield f"{id}.peak", float(episodes["peaks"][:, index].max()), "And in any one step."
        yield f"{id}.effort", episodes.correlation(column, episodes["effort"]), "Its correlation with effort."
        if not criteria:
            yield (
                f"{id}.forward",
                episodes.correlation(column, episodes["forward"]),
                "And with forward speed.",
            )
    if criteria:
        yield from _against_the_judge(episodes, criteria, {names[index]: index for index in shown})


def _against_the_judge(
    episodes: Population, criteria: Criteria, columns: Mapping[str, int]
) -> Iterator[Figure]:
    terms, missed = episodes["terms"], episodes["missed"]
    returns = terms * episodes["lasted"][:, None]
    quality = -np.average(missed, axis=1, weights=[c.weight for c in criteria.measured])
    own, total = episodes.kind == POLICY, returns.sum(1)
    others = np.flatnonzero(~own)[np.argsort(-quality[~own])][:BEST_EPISODES]
    # Those of the best few that come at least half as far past the policy as the very best.
    best = others[quality[others] >= min((quality[others[0]] + quality[own].mean()) / 2, quality[others[0]])]
    scale, which = episodes.spread(total) or 1.0, episodes.kind[best[0]]
    text = f"How much nearer to the criteria than the policy the best rollouts are. They are of {which}."
    yield "survey.lead", float(quality[best].mean() - quality[own].mean()), text
    yield "reward.agreement", episodes.correlation(total, quality), "The return's correlation with the judge."
    text = "How much more the best rollouts earn than the policy, in spreads. Below 0, it prefers failure."
    yield "reward.pull", float(total[best].mean() - total[own].mean()) / scale, text
    falls = [index for index, criterion in enumerate(criteria.measured) if is_about_falling(criterion)]
    if len(good := [row for row in best if not missed[row, falls].any()]):
        text = (
            "The share of the best rollouts' steps that `terminated` cuts off, though the judge sees no fall."
        )
        yield "termination.cuts_best", 1 - float(episodes["lasted"][good].mean()), text
    nearby = Population({name: rollouts for name, rollouts in episodes.kinds.items() if name != PLAN})
    by_policy, by_idling = (missed[episodes.kind == kind].mean(0) for kind in (POLICY, IDLE))
    learned = (by_policy < LEARNED * by_idling) & (by_policy.max() > 2 * by_policy)
    met_by = np.isin(episodes.kind, (NOISE, POLICY))
    for name, index in columns.items():
        id, column = f"term.{name}", terms[:, index]
        yield f"{id}.agreement", episodes.correlation(column, quality), "Its correlation with the judge."
        # Near the policy too: a term that peaks short of the goal opposes it only from there on.
        against = {
            c.name: min(
                among.correlation(among["terms"][:, index], among["missed"][:, i])
                for among in (episodes, nearby)
            )
            for i, c in enumerate(criteria.measured)
        }
        worst = max(against, key=against.__getitem__)
        yield (
            f"{id}.opposes",
            against[worst],
            f"Its correlation with missing {worst}, with and without the plan.",
        )
        served = (episodes.correlation(column, -missed[:, i]) for i in np.flatnonzero(learned))
        yield (
            f"{id}.serves",
            max(served, default=None),
            "Its best correlation with a criterion that was learned.",
        )
        rest = episodes.correlation(terms.sum(1) - column, quality)
        yield f"{id}.without", rest, "The correlation of all the other terms with the judge."
        pull = float(returns[best, index].mean() - returns[own, index].mean()) / scale
        yield f"{id}.pull", pull, "Its part of reward.pull."
        gain = float(column[own].mean() - column[episodes.kind == IDLE].mean()) / (
            episodes.spread(terms.sum(1)) or 1
        )
        yield (
            f"{id}.gain",
            gain,
            "How much more of it the policy earns than doing nothing, in the reward's spreads.",
        )
        near = float(column[met_by].std() / np.ptp(column)) if episodes.spread(column) else 0.0
        yield f"{id}.signal", near, "How much it varies under noise and the policy, as a share of its range."
