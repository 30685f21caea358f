"""What jobs report. A worker may have run generated code, so its output is validated like any input."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Result(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class TermStats(Result):
    """Per step."""

    mean: float
    std: float
    min: float
    max: float


class DryRun(Result):
    """A reward under actions from none to fully random."""

    terms: dict[str, TermStats]
    params: dict[str, float]
    inputs: dict[str, int]
    episode_seconds: float
    ppo: dict[str, Any]

    @property
    def constant_terms(self) -> list[str]:
        return [name for name, stats in self.terms.items() if stats.min == stats.max]


class Update(Result):
    """One PPO update. The episode figures are None if no episode ended in it."""

    steps: int
    seconds: float
    ppo: dict[str, float]
    terms: dict[str, TermStats]
    diverged: int
    episode_return: float | None = None
    episode_steps: float | None = None
    terminated_share: float | None = None


class Reached(Result):
    """A trial's totals."""

    steps: int
    seconds: float


class Rollout(Result):
    steps: int
    returns: dict[str, float]
    """The stock reward's mean sum per episode, by term; empty under any other reward."""


class Replays(Result):
    returns: list[dict[str, float]]
