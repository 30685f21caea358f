"""The records of triage's evidence chain, which its events carry.

The field names are stored: in them a fix is a `correction` or a `prescription`.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria
from p2p.training.results import Fix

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
    """Only in store formats up to 3: what the policy earns per step."""
    passed: bool
    text: str


class Fact(TriageRecord):
    id: str
    value: float | None
    """None for a fact that is only words."""
    text: str
    reference: float | None = None
    """The usual value: for a setting, that of the robot's preset."""

    def __str__(self) -> str:
        figure = "" if self.value is None else f" = {self.value:.4g}"
        healthy = "" if self.reference is None else f" (reference {self.reference:.4g})"
        return f"{self.id}{figure}{healthy}: {self.text}"


class Hypothesis(TriageRecord):
    cause: str = Field(description="A registered cause.")
    facts: list[str] = Field(min_length=1, description="The ids of the facts that point to it.")
    why: str = Field(max_length=600, description="How they do, in a sentence.")
    term: str | None = Field(None, description="The reward term at fault, if it is one term's.")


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
    factor: float | None = None
    """What that file multiplies the term at fault by."""
    mend: Fix | None = None
    """For `TrialPlan.mends`."""
    robot: bool = False
    """It changes the robot's model, by the check of the correction's name."""
    env_kwargs: dict[str, Any] | None = None

    @property
    def changes_task(self) -> bool:
        """Then it is trained in a new session, since a result would not be this one's robot's."""
        return self.robot or self.env_kwargs is not None


class ProbeResult(TriageRecord):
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
    fix: ProposedFix | None = None
    """The one that confirmed the cause, in a short training."""
    predicts: Recovery | None = None
    """Whether that training already met the goal."""

    @property
    def status(self) -> str:
        return "abnormal" if self.cause else "normal" if self.measured else "not measured"
