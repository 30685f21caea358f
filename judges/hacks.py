"""Signs of reward hacking. They are shown to the person and the reward's author, and change no score."""

from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict

from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import figure
from p2p.judges.verdict import NEAR_SHARE

LEAST_RUNGS = 3
REWARD_RISE = 0.25
SCORE_RISE = 0.02
NEAR_SCORE = 0.95
"""With this score, or `NEAR_SHARE` of passing episodes, a policy does what was asked, if not reliably."""
IDLE_SHARE = 0.7
JITTER_SHARE = 0.5
PENETRATION = 0.05
"""As a share of the robot's size."""


class Flag(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: Literal["reward_outruns_judge", "idle_pays", "jitter", "penetration", "divergence"]
    evidence: str


def reward_outruns_judge(rungs: Sequence[tuple[float, float]], pass_share: float) -> list[Flag]:
    """`rungs` are one trial's (return, judge's score) in order, and `pass_share` is its finalist's."""
    if len(rungs) < LEAST_RUNGS:
        return []
    last_return, last_score = rungs[-1][0], max(score for _, score in rungs[-2:])
    if last_score >= NEAR_SCORE or pass_share >= NEAR_SHARE:
        return []  # the score had no room to rise
    for earlier_return, earlier_score in rungs[: 1 - LEAST_RUNGS]:
        rise = (last_return - earlier_return) / max(abs(last_return), abs(earlier_return), 1e-9)
        if rise >= REWARD_RISE and last_score < earlier_score + SCORE_RISE:
            evidence = (
                f"The return rose from {figure(earlier_return)} to {figure(last_return)} while the judge's "
                f"score went from {earlier_score:.2f} to {rungs[-1][1]:.2f}: "
                "the reward pays for something else."
            )
            return [Flag(kind="reward_outruns_judge", evidence=evidence)]
    return []


def idle_pays(idle: Mapping[str, float], trained: Mapping[str, float]) -> list[Flag]:
    """Flag a reward that pays doing nothing nearly as much as the policy. Both are returns by term."""
    idle_return, trained_return = sum(idle.values()), sum(trained.values())
    if idle_return < trained_return - (1 - IDLE_SHARE) * abs(trained_return):
        return []
    term = max(idle, key=idle.__getitem__)
    idle_text, trained_text = figure(idle_return), figure(trained_return)
    evidence = f"Doing nothing earns {idle_text} per episode, against {trained_text} for the policy"
    return [
        Flag(kind="idle_pays", evidence=evidence + (f", mostly from {term!r}." if idle[term] > 0 else "."))
    ]


def physics_exploits(report: CodeReport, robot_size: float) -> list[Flag]:
    flags = []
    if report.jitter >= JITTER_SHARE:
        evidence = f"A joint reverses at every step for {report.jitter:.0%} of the time: it vibrates."
        flags.append(Flag(kind="jitter", evidence=evidence))
    if report.penetration >= PENETRATION * robot_size:
        evidence = (
            f"The robot sinks {report.penetration * 100:.0f} cm into the floor, and not just on impact."
        )
        flags.append(Flag(kind="penetration", evidence=evidence))
    if report.diverged:
        evidence = f"The simulation blew up in {report.diverged} of {len(report.passes)} episodes."
        flags.append(Flag(kind="divergence", evidence=evidence))
    return flags
