"""A session and its iterations as pages and routes see them, and where a session stands in words."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlencode

from p2p.dashboard.urls import file_url, poster_url, stock_id
from p2p.envs.catalog import Env
from p2p.judges.verdict import Verdict
from p2p.store.events import Candidate, Diagnosed, Proposed, Watched
from p2p.store.history import History
from p2p.store.iteration import Evaluation, Iteration, Trial
from p2p.store.summary import PlanSummary, Summary, plans_of, route_text
from p2p.training.results import TERMS
from p2p.triage_agent.events import TriageHistory, triage_of

EDITS = {
    "initial": "First reward",
    "parameters": "Parameters tuned",
    "term": "Term changed",
    "restructure": "Restructured",
    "hyperparameters": "PPO settings",
    "by_hand": "Edited by hand",
}
NO_POLICY = {
    "running": ("Working on it", "plain"),
    "paused": ("Paused", "plain"),
    "cancelled": ("Cancelled", "plain"),
    "interrupted": ("Interrupted", "warn"),
    "failed": ("It failed", "bad"),
}


def title_of(summary: Summary) -> str:
    untitled = f"Training {summary.env}" if summary.kind == "train" else "Imitate the reference"
    return summary.title or summary.intent or summary.reading or untitled


@dataclass(frozen=True)
class EpisodeVideo:
    video: str
    poster: str
    terms: str | None
    """Where its reward terms per step are, if they were stored."""
    evaluation: Evaluation


@dataclass(frozen=True)
class SessionView:
    summary: Summary
    history: History
    seq: int
    """Of the last event in `history`."""

    @property
    def id(self) -> str:
        return self.summary.id

    @property
    def url(self) -> str:
        return f"/sessions/{self.id}"

    @property
    def api(self) -> str:
        return f"/api/sessions/{self.id}"

    @property
    def env_name(self) -> str:
        """What to give `--env` for the same robot."""
        request = self.history.request
        if (request.conditions.deployable or request.conditions.terrain) and (stock := stock_id(request.env)):
            return stock
        return request.env_kwargs.get("xml_file", request.env) if Env(request.env).is_own else request.env

    @property
    def like_it_url(self) -> str:
        """Of the form for a new session, filled in as this one was."""
        conditions = self.history.request.conditions
        fields = {"intent": self.summary.intent, "env": self.env_name, "terrain": conditions.terrain}
        fields["deployable"] = "true" * conditions.deployable
        return f"/new?{urlencode({name: value for name, value in fields.items() if value})}"

    @property
    def triage(self) -> TriageHistory:
        return triage_of(self.history)

    @property
    def running(self) -> bool:
        return self.summary.status == "running"

    @property
    def steerable(self) -> bool:
        return self.summary.kind == "run" and not self.summary.deleted

    @property
    def in_review(self) -> bool:
        """It has criteria, and is paused for a person to review them before it trains."""
        # An edit from elsewhere runs it for a moment. The form must stay, with what has been typed in it.
        before = self.history.status_before if self.running else None
        waiting = (before or self.summary).status == "paused" and not self.history.iterations
        return self.steerable and waiting and bool(self.history.version)

    @cached_property
    def iterations(self) -> list["IterationView"]:
        return [IterationView(self, iteration) for iteration in self.history.iterations]

    def iteration(self, number: int) -> "IterationView":
        return IterationView(self, self.history.iterations[number - 1])

    @cached_property
    def best(self) -> "IterationView | None":
        return IterationView(self, best) if (best := self.history.best_iteration) else None

    @property
    def news_of_plans(self) -> list[PlanSummary]:
        """The newest iteration's, until that has a policy of its own to show."""
        plans, last = self.summary.plans, self.iterations[-1] if self.iterations else None
        preparing = any(plan.iteration > len(self.iterations) for plan in plans)
        return plans if preparing or (last and not last.finalist) else []

    def file(self, path: Path) -> str:
        return file_url(self.id, path.relative_to(self.summary.folder).as_posix())

    def clip(self, evaluation: Evaluation | None) -> EpisodeVideo | None:
        if not (evaluation and evaluation.rendered):
            return None
        file, terms = evaluation.rendered.file, f"evaluations/{evaluation.id}/{TERMS}"
        stored = self.summary.folder / terms
        # The file is written again when another episode is filmed, and a page must notice.
        terms_url = f"{file_url(self.id, terms)}?v={stored.stat().st_mtime_ns}" if stored.is_file() else None
        return EpisodeVideo(file_url(self.id, file), poster_url(self.id, file), terms_url, evaluation)


@dataclass(frozen=True)
class IterationView:
    session: SessionView
    stored: Iteration

    @property
    def number(self) -> int:
        return self.stored.number

    @property
    def proposed(self) -> Proposed:
        return self.stored.proposed

    @property
    def url(self) -> str:
        return f"{self.session.url}/iterations/{self.number}"

    @property
    def api(self) -> str:
        return f"{self.session.api}/iterations/{self.number}"

    @cached_property
    def verdict(self) -> Verdict | None:
        return self.stored.verdict

    @property
    def is_best(self) -> bool:
        return bool(self.session.best and self.session.best.number == self.number)

    @property
    def state(self) -> str:
        if decided := self.stored.decided:
            if self.verdict:
                return "passed" if self.verdict.passed else "not_passed"
            return "trained" if decided.evaluation else "failed"
        if all(trial.failure for trial in self.stored.trials):
            return "failed"
        last = self.number == len(self.session.history.iterations)
        return "running" if last and self.session.running else "unfinished"

    @cached_property
    def finalist(self) -> Evaluation | None:
        decided, raced = self.stored.decided, self.stored.raced
        chosen = decided.evaluation if decided else raced.finalist if raced else None
        return self.session.history.evaluations[chosen] if chosen else None

    def values_of(self, criterion: str) -> list[float]:
        """In every episode behind its verdict in which it could be measured."""
        history, version = self.session.history, self.stored.decided.version if self.stored.decided else 0
        batches = history.batches(self.finalist) if self.finalist else []
        found = [m for e in batches if version in e.reports for m in e.reports[version].measured]
        return [value for m in found if m.name == criterion for value in m.values if value is not None]

    @property
    def repeats(self) -> list[Evaluation]:
        return self.session.history.repeats(self.finalist) if self.finalist else []

    @property
    def watched(self) -> list[Watched]:
        return [watched for evaluation in self.repeats for watched in evaluation.watched]

    @property
    def diagnoses(self) -> list[Diagnosed]:
        return [diagnosed for evaluation in self.repeats for diagnosed in evaluation.diagnoses]

    @cached_property
    def candidate(self) -> Candidate:
        """The reward that trained its finalist; until it has one, the first."""
        trial = self.session.history.trial_of(self.finalist.id) if self.finalist else self.stored.trials[0]
        return trial.candidate

    @property
    def edit(self) -> str:
        return EDITS.get(self.candidate.edit, self.candidate.edit.replace("_", " ").capitalize())

    @property
    def parent(self) -> "IterationView | None":
        return self.session.iteration(self.proposed.parent) if self.proposed.parent else None

    @cached_property
    def clip(self) -> EpisodeVideo | None:
        return self.session.clip(self.finalist)

    @cached_property
    def preview(self) -> EpisodeVideo | None:
        """The newest clip of a policy in training."""
        rungs = [rung for trial in self.stored.trials for rung in self.session.history.rungs_of(trial)]
        filmed = [rung for rung in rungs if rung.rendered]
        return self.session.clip(max(filmed, key=lambda rung: rung.made.rung, default=None))

    @cached_property
    def plans(self) -> list[PlanSummary]:
        return plans_of(self.session.history, self.number, self.session.summary.folder)

    def route_of(self, trial: Trial) -> str:
        return f"{route_text(trial.plan)}, {'warm start' if trial.plan.warm_from else 'from scratch'}"

    def level_of(self, trial: Trial) -> str:
        level = trial.updates[-1].lesson if trial.updates else None
        return "" if level is None else f"curriculum {level:.0%}"

    @property
    def version(self) -> str:
        """A cache key for its panels: it changes whenever they may have."""
        if self.state == "running":
            return str(self.session.seq)
        decided, clip = self.stored.decided, self.clip
        return repr((decided and decided.version, self.state, clip and (clip.video, clip.terms)))


@dataclass(frozen=True)
class OutcomeText:
    headline: str
    tone: str
    text: str


def outcome_of(session: SessionView) -> OutcomeText:
    summary, best = session.summary, session.best
    if best is None:
        headline, tone = NO_POLICY.get(summary.status, ("No policy", "warn"))
        waiting = "The best policy appears here once the first iteration has been judged."
        return OutcomeText(headline, tone, waiting if session.running else "No policy has been judged.")
    if best.verdict is None:
        episodes = len(summary.evaluation_seeds)
        return OutcomeText(
            "Trained", "good", f"The return is the mean of {episodes} episodes. No judge was asked."
        )
    if overruled := best.stored.overruled:
        headline, tone = ("Passed", "good") if overruled.passed else ("Not passed", "warn")
        return OutcomeText(f"{headline}, on your word", tone, overruled.note or _evidence(best.verdict))
    if best.verdict.passed:
        return OutcomeText("Passed", "good", _evidence(best.verdict))
    if best.verdict.awaits_video:
        return OutcomeText("Waits for the video judge", "warn", best.verdict.evidence)
    headline = "Not passed" if summary.status == "not_passed" else "Not there yet"
    return OutcomeText(headline, "warn", _evidence(best.verdict))


def _evidence(verdict: Verdict) -> str:
    sentences = [verdict.evidence, verdict.shortfall]
    if not verdict.video_judged:
        sentences.append("No video judge looked at it.")
    elif verdict.passed:
        sentences.append("The video judge raises no veto.")
    return " ".join(filter(None, sentences))
