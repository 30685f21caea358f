"""What jobs report, and the files that they leave.

A worker may have run generated code, so its output is validated like any input.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class JobResult(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class TermStats(JobResult):
    """Per step."""

    mean: float
    std: float
    min: float
    max: float


class DryRun(JobResult):
    """A reward under actions from none to fully random."""

    terms: dict[str, TermStats]
    params: dict[str, float]
    inputs: dict[str, int]
    episode_seconds: float
    ppo: dict[str, Any]
    sketched: bool = False
    plans: bool = False
    stages: list[str] = []
    pd: bool = False
    follows_commands: bool = False
    """The policy is shown them."""
    motion: str = ""
    """A digest of the sketch and of how it is followed."""

    @property
    def constant_terms(self) -> list[str]:
        return [name for name, stats in self.terms.items() if stats.min == stats.max]


class Update(JobResult):
    """One PPO update. The episode figures are None if no episode ended in it."""

    steps: int
    seconds: float
    ppo: dict[str, float]
    terms: dict[str, TermStats]
    diverged: int
    episode_return: float | None = None
    episode_steps: float | None = None
    terminated_share: float | None = None
    lesson: float | None = None
    """The curriculum's level, from 0 to 1."""


class PlanResult(JobResult):
    seconds: float
    """The motion's length."""
    steps: int
    """Of all the samples tried."""
    problems: list[str] = []
    """With the sketch as it was drawn."""
    failed_at: float | None = None
    cause: str = ""


class Reached(JobResult):
    """A trial's totals."""

    steps: int
    seconds: float
    ran_on: str = Field("", max_length=200)
    """The simulator and the device of its last job."""
    gpu_unused: str = Field("", max_length=2000)
    """Why that job left the GPU that was booked for it idle."""


class Rollout(JobResult):
    steps: int
    returns: dict[str, float]
    """The stock reward's mean sum per episode, by term; empty under any other reward."""


class Fix(JobResult):
    """A correction that acts in every worker of a trial: see `TrialPlan.mends`."""

    correction: str
    value: float = 1.0


FaultKind = Literal["code", "learner", "setup"]


CHECKPOINT = "checkpoint.safetensors"
"""In a trial's folder, where reward code can write."""
POLICY = "policy.safetensors"
"""In an evaluation's folder: the very checkpoint that was judged, out of reward code's reach."""
TRAJECTORY = "trajectory.npz"
GUIDE, SKETCH_GUIDE = "plan.npz", "sketch.npz"
"""In a plan's folder: what a trial follows, as the planner made it and as it was drawn."""
TENSORBOARD = "tensorboard"
VIDEO = "video.mp4"
TERMS = "terms.json"
"""In an evaluation's folder: each reward term at every step of the episode in its video."""
