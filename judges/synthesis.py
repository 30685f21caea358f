"""Merges the two judges by a fixed rubric, so that the same reports always give the same verdict."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from p2p.judges.code_judge import PASS_SHARE, CodeReport, Measured
from p2p.judges.criteria import Criteria, Criterion
from p2p.judges.video_report import Sighting, VideoReport

CONFIRMING_EPISODES = 32
STYLE_SCORES = {"met": 1.0, "partly_met": 0.5, "not_met": 0.0}
VETO_FACTOR = 0.5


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

    @property
    def reading(self) -> str:
        if self.episodes_met is None:
            return self.status.replace("_", " ")
        return (
            "never happened"
            if self.value is None
            else f"{round(self.value, 3) + 0.0:.3g} {self.unit}".strip()
        )


class Verdict(BaseModel):
    model_config = ConfigDict(frozen=True)

    passed: bool
    score: float
    findings: list[Finding]
    episodes: int
    episodes_passed: int
    video_judged: bool
    veto: str | None
    disagreements: list[str]

    @property
    def rank(self) -> tuple[bool, float]:
        return self.passed, self.score


def synthesise(criteria: Criteria, code: CodeReport, video: VideoReport | None) -> Verdict:
    """`video` is None if that judge was absent or failed. docs/judging.md states the rubric."""
    measured = {result.name: result for result in code.measured}
    findings = [
        _finding(c, measured.get(c.name), video.sighting(c.name) if video else None)
        for c in criteria.criteria
    ]
    judged = [
        (c.weight, f.score) for c, f in zip(criteria.criteria, findings, strict=True) if f.score is not None
    ]
    all_met = code.passed and all(finding.status == "met" for finding in findings if finding.required)
    veto = (video.veto or "").strip() or None if video and all_met else None
    mean = sum(weight * score for weight, score in judged) / sum(weight for weight, _ in judged)
    return Verdict(
        passed=all_met and veto is None and len(code.passes) >= CONFIRMING_EPISODES,
        score=mean * VETO_FACTOR if veto else mean,
        findings=findings,
        episodes=len(code.passes),
        episodes_passed=sum(code.passes),
        video_judged=video is not None,
        veto=veto,
        disagreements=[
            *_conflicts(code, video),
            *([f"The video judge vetoes the pass: {veto}"] if veto else []),
        ],
    )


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
        )
    if sighting is None or sighting.rating == "cannot_tell":
        return Finding(**known, status="not_judged")
    return Finding(**known, status=sighting.rating, score=STYLE_SCORES[sighting.rating])


def _conflicts(code: CodeReport, video: VideoReport | None) -> list[str]:
    """Flat contradictions about the one episode that both judges saw."""
    conflicts, shown = [], code.typical_episode
    for result in code.measured:
        sighting, met = video and video.sighting(result.name), result.scores[shown] == 1
        # No eye can tell a near miss from a hit.
        clear_miss = result.scores[shown] < 0.5
        if sighting and ((met and sighting.rating == "not_met") or (clear_miss and sighting.rating == "met")):
            value, rating = result.values[shown], sighting.rating.replace("_", " ")
            measured = "nothing" if value is None else f"{value:.3g} {result.unit}"
            conflicts.append(
                f"{result.name}: measured {measured} in this episode, so {'met' if met else 'not met'}, "
                f"but on video it is {rating}: {sighting.seen}"
            )
    return conflicts
