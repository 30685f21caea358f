"""What the controller and the probes' job tell each other."""

from pathlib import Path

from pydantic import Field

from p2p.training.presets import PPOSettings
from p2p.training.results import JobResult
from p2p.triage_agent.records import ProbeResult


class ProbeResults(JobResult):
    readings: list[ProbeResult]


class ProbeInput(JobResult):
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
    trajectories: dict[str, Path] = Field(default_factory=dict)
    stock_returns: dict[str, dict[str, float]] = Field(default_factory=dict)
    """Both are of the judged episodes: the `policy`'s, and those of doing nothing (`idle`)."""
