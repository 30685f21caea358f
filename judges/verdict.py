"""Where a verdict is decided: `decide_verdict` joins the two judges' reports by a fixed rubric.

The same reports always give the same verdict. `proven` is the statistical test that a pass must meet.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist, median_low
from typing import Literal

from pydantic import BaseModel, ConfigDict, computed_field

from p2p.judges.code_judge import PASS_SHARE, CodeReport, Measured
from p2p.judges.criteria import Criteria, Criterion, figure
from p2p.judges.video_judge import Sighting, VideoReport

STYLE_SCORES = {"met": 1.0, "partly_met": 0.5, "not_met": 0.0}
VETO_FACTOR = 0.5
NEAR_SHARE = 0.25
"""From this share of passing episodes on, it says more than the score does. Fewer may pass by luck."""
CLEAR_SHARE_GAIN, CLEAR_SCORE_GAIN = 0.1, 0.02


class Spread(BaseModel):
    model_config = ConfigDict(frozen=True)

    low: float
    median: float
    high: float
    count: int

    @classmethod
    def of(cls, values: Sequence[float | None]) -> "Spread | None":
        if not (known := [value for value in values if value is not None]):
            return None
        return cls(low=min(known), median=median_low(known), high=max(known), count=len(known))

    def text(self, unit: str) -> str:
        low, high = (figure(round(value, 3)) for value in (self.low, self.high))
        return f"{low if low == high else f'{low} to {high}'} {unit}".strip()


class Finding(BaseModel):
    """How one criterion came out."""

    model_config = ConfigDict(frozen=True)

    name: str
    sentence: str
    required: bool
    goal: str
    status: Literal["met", "partly_met", "not_met", "not_judged"]
    score: float | None = None
    value: float | None = None
    """The median over the episodes."""
    unit: str = ""
    episodes_met: int | None = None
    """None for a criterion of style."""
    video: Sighting | None = None
    missed_values: Spread | None = None
    failed_at: Spread | None = None
    """Both are over the episodes that miss it and have a value, or a time at which it went wrong."""

    @property
    def when(self) -> str:
        """Such as "at 3.2 s", the median time of failure, or nothing."""
        return f"at {figure(self.failed_at.median, 2)} s" if self.failed_at else ""

    @property
    def reading(self) -> str:
        if self.episodes_met is None:
            return self.status.replace("_", " ")
        return (
            "never happened" if self.value is None else f"{figure(round(self.value, 3))} {self.unit}".strip()
        )


class StageFinding(BaseModel):
    """How one pass through a stage came out, over the episodes."""

    model_config = ConfigDict(frozen=True)

    name: str
    began: int
    ended_at: Spread | None
    """Over the episodes that completed it."""

    @property
    def text(self) -> str:
        done = (
            f"{self.ended_at.count} complete it, at {self.ended_at.text('s')}"
            if self.ended_at
            else "none complete it"
        )
        return f"{self.name.replace('_', ' ')}: {self.began} begin it{f' and {done}' * bool(self.began)}"


class Verdict(BaseModel):
    """Whether a policy passes, and the evidence."""

    model_config = ConfigDict(frozen=True)

    passed: bool
    score: float
    findings: list[Finding]
    episodes: int
    episodes_passed: int
    video_judged: bool
    veto: str | None
    disagreements: list[str]
    stages: list[StageFinding] = []
    inconclusive: bool = False
    """Enough of its episodes pass, but too narrowly to rule out luck."""
    awaits_video: str | None = None
    """Why the video judge gave no report, if all that was measured passes and only that is missing."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def pass_share(self) -> float:
        return self.episodes_passed / self.episodes

    @computed_field  # type: ignore[prop-decorator]
    @property
    def pass_interval(self) -> tuple[float, float]:
        """Of `pass_share`, at 95%."""
        return wilson(self.pass_share, self.episodes)

    @property
    def ranked_share(self) -> float:
        """`pass_share` for a near miss, which a score near 1 hides. 0 if the video judge objects."""
        if self.passed:
            return 1.0
        styles = [f.status for f in self.findings if f.required and f.episodes_met is None]
        objects = self.veto or "not_met" in styles or "partly_met" in styles
        return self.pass_share if self.pass_share >= NEAR_SHARE and not objects else 0.0

    @property
    def rank(self) -> tuple[bool, bool, float, float]:
        return self.passed, bool(self.awaits_video), self.ranked_share, self.score

    @property
    def shortfall(self) -> str:
        """Why it is no pass, in a sentence. Empty for a pass."""
        if self.passed:
            return ""
        if self.awaits_video:
            return "It waits for the video judge."
        if self.veto:
            return f"The video judge vetoes it: {self.veto}"
        if missed := [f.name.replace("_", " ") for f in self.findings if f.required and f.status != "met"]:
            return f"It falls short on {', '.join(missed)}."
        if self.inconclusive:
            return f"Its share of passing episodes is too near the {PASS_SHARE:.0%} needed to rule out luck."
        return "Too few episodes meet all the criteria at once."

    @property
    def evidence(self) -> str:
        low, high = self.pass_interval
        return (
            f"{self.episodes_passed} of {self.episodes} episodes meet every required measure: "
            f"{self.pass_share:.0%}, with a 95% interval of {low:.0%} to {high:.0%}."
        )


def is_clear_gain(verdict: Verdict | None, earlier: Sequence[Verdict | None]) -> bool:
    """Whether it beats the best of them: in whole episodes that pass, or else in score with no fewer."""
    share, score = (verdict.ranked_share, verdict.score) if verdict else (0.0, 0.0)
    best_share, best_score = max(((v.ranked_share, v.score) for v in earlier if v), default=(0.0, 0.0))
    return share >= best_share + CLEAR_SHARE_GAIN or (
        share >= best_share and score >= best_score + CLEAR_SCORE_GAIN
    )


def decide_verdict(
    criteria: Criteria,
    batches: Sequence[CodeReport],
    video: VideoReport | None = None,
    attempt: int = 0,
    video_error: str = "",
) -> Verdict:
    """Decide whether a policy passes, and its score. docs/judging.md states the rubric.

    Args:
        batches: The code judge's reports, one for each batch of episodes.
        video: The video judge's report on the first batch's typical episode.
        attempt: Which of the session's attempts at a pass this is: see `proven`.
        video_error: Why the video judge gave no report. With one there can be no pass.
    """
    code = batches[0].joined(batches[1:])
    reliable = proven(sum(code.passes), len(code.passes), attempt)
    measured = {result.name: result for result in code.measured}
    findings = [
        _finding(c, measured.get(c.name), video.sighting(c.name) if video else None)
        for c in criteria.criteria
    ]
    judged = [
        (c.weight, f.score) for c, f in zip(criteria.criteria, findings, strict=True) if f.score is not None
    ]
    all_met = reliable and all(finding.status == "met" for finding in findings if finding.required)
    veto = (video.veto or "").strip() or None if video and all_met else None
    mean = sum(weight * score for weight, score in judged) / sum(weight for weight, _ in judged)
    return Verdict(
        passed=all_met and veto is None and not video_error,
        score=mean * VETO_FACTOR if veto else mean,
        findings=findings,
        episodes=len(code.passes),
        episodes_passed=sum(code.passes),
        video_judged=video is not None,
        veto=veto,
        disagreements=[
            *_conflicts(batches[0], video),
            *([f"The video judge vetoes the pass: {veto}"] if veto else []),
        ],
        stages=[_stage_finding(stage.name, index, code) for index, stage in enumerate(criteria.sequence)],
        inconclusive=code.passed and not reliable,
        awaits_video=video_error if reliable and video_error else None,
    )


def _stage_finding(name: str, index: int, code: CodeReport) -> StageFinding:
    spans = [found[index] for found in code.stages if index < len(found)]
    return StageFinding(name=name, began=len(spans), ended_at=Spread.of([s.end for s in spans if s.done]))


def _finding(criterion: Criterion, measured: Measured | None, sighting: Sighting | None) -> Finding:
    known = criterion.model_dump(include={"name", "sentence", "required"})
    known |= {"goal": criterion.goal(), "video": sighting}
    if measured:
        often = measured.met >= (1 - PASS_SHARE) * len(measured.scores)
        return Finding(
            **known,
            status="met" if measured.holds else "partly_met" if often else "not_met",
            score=measured.score,
            value=measured.typical,
            unit=measured.unit,
            episodes_met=measured.met,
            missed_values=Spread.of([value for value in measured.values if criterion.grade(value) < 1]),
            failed_at=Spread.of(measured.failed_at),
        )
    if sighting is None or sighting.rating == "cannot_tell":
        return Finding(**known, status="not_judged")
    return Finding(**known, status=sighting.rating, score=STYLE_SCORES[sighting.rating])


def _conflicts(code: CodeReport, video: VideoReport | None) -> list[str]:
    """Where the judges contradict each other about the episode that both saw."""
    conflicts, shown = [], code.typical_episode
    for result in code.measured:
        sighting, met = video and video.sighting(result.name), result.scores[shown] == 1
        # No eye can tell a near miss from a hit.
        clear_miss = result.scores[shown] < 0.5
        if sighting and ((met and sighting.rating == "not_met") or (clear_miss and sighting.rating == "met")):
            value, rating = result.values[shown], sighting.rating.replace("_", " ")
            measured = "nothing" if value is None else f"{figure(value)} {result.unit}"
            conflicts.append(
                f"{result.name}: measured {measured} in this episode, so {'met' if met else 'not met'}, "
                f"but on video it is {rating}: {sighting.seen}"
            )
    return conflicts


UNRELIABLE, RELIABLE = 0.7, 0.9
NEAR_MISS = 0.85
"""From this score on, a policy does the right thing but for details. Below, it fails everywhere."""
FALSE_PASS_RISK = 0.05
BATCH_EPISODES, MOST_EPISODES = 32, 256
Z = NormalDist().inv_cdf(0.975)


def proven(passes: int, episodes: int, attempt: int) -> bool:
    """Whether these episodes prove a policy reliable, however many policies were tried before it.

    This is Wald's sequential probability ratio test, of `UNRELIABLE` against `RELIABLE`. By Ville's
    inequality, a policy no better than `UNRELIABLE` reaches a likelihood ratio of 1 / risk with a probability
    of at most that risk, whenever the test is stopped. A session's attempts share `FALSE_PASS_RISK`.

    `attempt` counts from 1. It is 0 for episodes that were used to choose the policy, which prove nothing.
    """
    if not attempt or episodes < BATCH_EPISODES or passes < PASS_SHARE * episodes:
        return False
    log_ratio = passes * math.log(RELIABLE / UNRELIABLE)
    log_ratio += (episodes - passes) * math.log((1 - RELIABLE) / (1 - UNRELIABLE))
    risk = FALSE_PASS_RISK / (attempt * (attempt + 1))  # these sum to FALSE_PASS_RISK
    return log_ratio >= -math.log(risk)


def needs_more(passes: int, episodes: int, attempt: int) -> bool:
    """Whether another batch of episodes could still make it a pass."""
    hopeful = passes >= PASS_SHARE * episodes and episodes < MOST_EPISODES
    return hopeful and not proven(passes, episodes, attempt)


def wilson(rate: float, size: float) -> tuple[float, float]:
    """The 95% confidence interval of a rate that was seen in `size` independent cases."""
    centre = rate + Z**2 / (2 * size)
    reach = Z * math.sqrt(rate * (1 - rate) / size + Z**2 / (4 * size**2))
    low, high = (round((centre + side * reach) / (1 + Z**2 / size), 6) for side in (-1, 1))
    return abs(low), high  # rounding can leave -0.0
