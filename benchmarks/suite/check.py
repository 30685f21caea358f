"""A reference check: demands on each episode of a trajectory, and what they add up to."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from p2p.benchmarks.suite.motion import Motion

PASS_SHARE = 0.8


@dataclass(frozen=True)
class Demand:
    """One measured value, and the range that a viewer would accept."""

    what: str
    value: float
    unit: str = ""
    least: float = -math.inf
    most: float = math.inf

    @property
    def met(self) -> bool:
        return bool(self.least <= self.value <= self.most)

    def amount(self, value: float) -> str:
        return f"{value:.4g}{'' if self.unit in ('', '°', '°/s', '%') else ' '}{self.unit}"

    @property
    def wanted(self) -> str:
        if self.least == self.most:
            return self.amount(self.least)
        if self.most == math.inf:
            return f"at least {self.amount(self.least)}"
        if self.least == -math.inf:
            return f"at most {self.amount(self.most)}"
        return f"{self.least:.4g} to {self.amount(self.most)}"


Demands = Callable[[Motion], list[Demand]]


@dataclass(frozen=True)
class ReferenceResult:
    passed: bool
    """At least `PASS_SHARE` of the episodes met every demand."""
    episodes: int
    passes: int
    reasons: tuple[str, ...]
    """A sentence for each demand that some episode missed, the most often missed first."""


@dataclass(frozen=True)
class ReferenceCheck:
    env_id: str
    """As `--env` takes it."""
    instruction: str
    seconds: float
    """The least horizon on which it can tell."""
    demands: Demands
    options: str = ""
    """Its row's `p2p_options`."""
    clip: str = ""
    """The full path of the clip that they name."""

    def check(self, trajectory: Path, packed: Path | None = None) -> ReferenceResult:
        """`packed` is the session's robot.mjz, if it has one.

        Raises `ValueError` for another robot's trajectory or too short a one: neither is a failure.
        """
        from p2p.benchmarks.suite.trajectory import read

        recording = read(trajectory, packed)
        if recording.env_id != self.env_id:
            raise ValueError(f"{trajectory} is of {recording.env_id}, but this check is for {self.env_id}.")
        if recording.seconds < self.seconds - recording.dt:
            raise ValueError(
                f"{trajectory} lasts {recording.seconds:g} s, but this check needs {self.seconds:g} s."
            )
        missed = [self._missed(motion, recording.seconds) for motion in recording.episodes]
        passes = sum(not demands for demands in missed)
        return ReferenceResult(passes / len(missed) >= PASS_SHARE, len(missed), passes, _reasons(missed))

    def _missed(self, motion: Motion, horizon: float) -> list[Demand]:
        whole = Demand("the time until the simulation ended", motion.seconds, "s", least=horizon)
        return [demand for demand in self.demands(motion) if not demand.met] if whole.met else [whole]


def _reasons(missed: list[list[Demand]]) -> tuple[str, ...]:
    alike: dict[str, list[Demand]] = {}
    for demands in missed:
        for what, demand in {demand.what: demand for demand in demands}.items():
            alike.setdefault(what, []).append(demand)
    reasons = []
    for group in sorted(alike.values(), key=len, reverse=True):
        # One real episode's value: the mean of a miss on each side could lie within the range.
        typical = sorted(group, key=lambda demand: demand.value)[len(group) // 2]
        reasons.append(
            f"In {len(group)} of {len(missed)} episodes, {typical.what} was typically "
            f"{typical.amount(typical.value)}; it should be {typical.wanted}."
        )
    return tuple(reasons)


def checks(
    env_id: str, instruction: str, seconds: float, options: str = "", clip: str = ""
) -> Callable[[Demands], ReferenceCheck]:
    """Makes a function from a motion to its demands into the reference check of one case."""
    return lambda demands: ReferenceCheck(env_id, instruction, seconds, demands, options, clip)
