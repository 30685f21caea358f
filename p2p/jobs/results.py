"""What jobs report. A worker may have run generated code, so its output is validated like any input."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from p2p.training.presets import PPOSettings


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


class Mend(Result):
    """The part of a correction that acts on the running learner or simulator, in every worker of a trial."""

    correction: str
    value: float = 1.0


class Reading(Result):
    """What one probe measured."""

    probe: str
    finding: str = Field(max_length=4000)
    values: dict[str, float] = {}
    cause: str | None = None
    """What it confirms. None: nothing is abnormal."""
    term: str | None = None
    """The reward term at fault."""
    measured: bool = True
    """False if it could not be taken, which is not the same as normal."""

    @property
    def status(self) -> str:
        return "abnormal" if self.cause else "normal" if self.measured else "not measured"


class Readings(Result):
    readings: list[Reading]


class Brief(Result):
    """What the controller tells the probes of a trial, besides how it was trained."""

    preset: PPOSettings
    checkpoint: Path | None = None
    steps: int = 0
    """How far it trained."""
    fault: str | None = None
    crash: str = ""
    """The kind of its crash, if it had one, and the message."""
    learned: bool = False
    """Its training reward rose clearly."""
    settled: bool = False
    """It trained for long enough, and has stopped improving."""
    judged_seconds: float | None = None
    """The criteria's horizon."""
    idle_passes: bool = False
    merit: float | None = None
    """How much nearer to the criteria than doing nothing its policy is, where 1 is a criterion's scale."""
    trajectories: dict[str, Path] = {}
    stock_returns: dict[str, dict[str, float]] = {}
    """Both are of the judged episodes: the `policy`'s, and those of doing nothing (`idle`)."""
