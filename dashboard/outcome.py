"""Where a session stands, in plain words."""

from dataclasses import dataclass

from p2p.dashboard.views import SessionView
from p2p.judges.synthesis import Verdict

NO_POLICY = {
    "running": ("Working on it", "plain"),
    "paused": ("Paused", "plain"),
    "cancelled": ("Cancelled", "plain"),
    "interrupted": ("Interrupted", "warn"),
    "failed": ("It failed", "bad"),
}


@dataclass(frozen=True)
class Outcome:
    headline: str
    tone: str
    text: str


def outcome_of(session: SessionView) -> Outcome:
    summary, best = session.summary, session.best
    if best is None:
        headline, tone = NO_POLICY.get(summary.status, ("No policy", "warn"))
        waiting = "The best policy appears here once the first iteration has been judged."
        return Outcome(headline, tone, waiting if session.running else "No policy has been judged.")
    if best.verdict is None:
        episodes = len(summary.evaluation_seeds)
        return Outcome(
            "Trained", "good", f"The return is the mean of {episodes} episodes. No judge was asked."
        )
    if overruled := best.stored.overruled:
        headline, tone = ("Passed", "good") if overruled.passed else ("Not passed", "warn")
        return Outcome(f"{headline}, on your word", tone, overruled.note or _evidence(best.verdict))
    if best.verdict.passed:
        return Outcome("Passed", "good", _evidence(best.verdict))
    if best.verdict.awaits_video:
        return Outcome("Waits for the video judge", "warn", best.verdict.evidence)
    headline = "Not passed" if summary.status == "not_passed" else "Not there yet"
    return Outcome(headline, "warn", _evidence(best.verdict))


def _evidence(verdict: Verdict) -> str:
    text = verdict.evidence
    if verdict.veto:
        return f"{text} The video judge vetoes it: {verdict.veto}"
    required = [finding for finding in verdict.findings if finding.required]
    if short := sum(finding.status != "met" for finding in required):
        text += f" It falls short on {short} of {len(required)} required criteria."
    elif verdict.video_judged:
        text += " The video judge raises no veto."
    return text if verdict.video_judged else f"{text} No video judge looked at it."
