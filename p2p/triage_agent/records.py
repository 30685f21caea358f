"""The records of triage's evidence chain, which its events carry, and what the probes are told.

Workers import this too. The field names are stored: in them a fix is a `correction` or a `prescription`.
"""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria
from p2p.training.presets import PPOSettings
from p2p.training.results import Fix, JobResult

Outcome = Literal["hold", "diagnosed", "inconclusive"]
Recovery = Literal["recovered", "not_recovered"]


class TriageRecord(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class TriageLimits(TriageRecord):
    """What triage may do by itself in one case."""

    approval: Literal["auto", "ask"] = "auto"
    max_probes: int = Field(64, ge=1, le=1000)
    max_retrains: int = Field(3, ge=0, le=20)


class TriageRequest(TriageRecord):
    """What `p2p triage` asks for."""

    repair: bool
    criteria: Criteria | None
    """For a session that has none of its own."""
    model: str
    vision_model: str | None
    max_cost: float | None


class EvalResult(TriageRecord):
    """How a policy does in the fixed evaluation."""

    evaluation: str
    seconds: float
    criteria: Criteria | None = None
    """None in a session of `p2p train`, which is held to its return."""
    report: CodeReport | None = None
    idle_report: CodeReport | None = None
    returns: dict[str, float] = {}
    """Per episode, under the trial's reward, of the `policy` and of whatever it is held against."""
    step_reward: float | None = None
    """What the policy earns per step."""
    passed: bool
    text: str


class Fact(TriageRecord):
    id: str
    value: float | None
    """None for a fact that is only words."""
    text: str
    reference: float | None = None
    """The same figure of a healthy run after as many steps, or for a setting, the robot's preset."""

    def __str__(self) -> str:
        figure = "" if self.value is None else f" = {self.value:.4g}"
        healthy = "" if self.reference is None else f" (reference {self.reference:.4g})"
        return f"{self.id}{figure}{healthy}: {self.text}"


class Hypothesis(TriageRecord):
    cause: str = Field(description="A registered cause.")
    facts: list[str] = Field(min_length=1, description="The ids of the facts that point to it.")
    why: str = Field(max_length=600, description="How they do, in a sentence.")


class Decision(TriageRecord):
    """What to do next."""

    reasoning: str = Field(max_length=2000, description="What the facts and the probes so far show.")
    hypotheses: list[Hypothesis] = Field(max_length=8, description="The likeliest first. May be empty.")
    action: Literal["hold", "inspect", "correct"]
    probes: list[str] = Field([], description="To inspect: they run in this order, until one is abnormal.")
    correction: str | None = Field(None, description="To correct: a registered correction.")


class ProposedFix(TriageRecord):
    """A registered fix, worked out for one trial."""

    correction: str
    cause: str
    target: str
    text: str
    restarts: bool
    """Whether training starts afresh, rather than from the policy so far."""
    ppo: dict[str, Any] = {}
    reward: str | None = None
    """The changed reward file, if that is its target."""
    mend: Fix | None = None
    """Its patch to the running learner or simulator, if it has one."""


class ProbeResult(JobResult):
    """What one probe measured."""

    probe: str
    finding: str = Field(max_length=4000)
    values: dict[str, float] = Field(default_factory=dict)
    cause: str | None = None
    """What it confirms. None: nothing is abnormal."""
    term: str | None = None
    """The reward term at fault."""
    measured: bool = True
    """False if it could not be taken, which is not the same as normal."""

    @property
    def status(self) -> str:
        return "abnormal" if self.cause else "normal" if self.measured else "not measured"


class ProbeResults(JobResult):
    readings: list[ProbeResult]


class ProbeInput(JobResult):
    """What the controller tells the probes of a trial, besides how it was trained."""

    preset: PPOSettings
    checkpoint: Path | None = None
    chained: bool = False
    """The checkpoint is then that of one stage."""
    steps: int = 0
    """How far it trained."""
    fault: str | None = None
    crash: str = ""
    """The kind of its crash, if it had one, and the message."""
    learned: bool = False
    """Its training reward rose clearly."""
    settled: bool = False
    """It trained for long enough, and has stopped improving."""
    aided: bool = False
    """It trained along a guide, stage by stage or on an easier lesson, so judged episodes pay otherwise."""
    judged_seconds: float | None = None
    """The criteria's horizon."""
    idle_passes: bool = False
    merit: float | None = None
    """How much nearer to the criteria than doing nothing its policy is, where 1 is a criterion's scale."""
    trajectories: dict[str, Path] = Field(default_factory=dict)
    stock_returns: dict[str, dict[str, float]] = Field(default_factory=dict)
    """Both are of the judged episodes: the `policy`'s, and those of doing nothing (`idle`)."""
