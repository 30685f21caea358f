"""A session and its iterations as pages and routes see them, and where a session stands in words."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlencode

from pydantic import ValidationError

from p2p.dashboard.urls import file_url, poster_url, stock_id
from p2p.envs.catalog import Env
from p2p.judges.criteria import Criterion
from p2p.judges.verdict import Verdict
from p2p.scheduler.files import METRICS, read_tail
from p2p.store.events import Candidate, Diagnosed, Proposed, Watched
from p2p.store.history import History
from p2p.store.iteration import Evaluation, Iteration, Trial
from p2p.store.summary import PlanSummary, Summary, plans_of, route_text
from p2p.training.results import TERMS, Update
from p2p.triage_agent.events import TriageHistory, triage_of

EDITS = {
    "initial": "First reward",
    "parameters": "Parameters tuned",
    "term": "Term changed",
    "restructure": "Restructured",
    "hyperparameters": "PPO settings",
    "by_hand": "Edited by hand",
}
MORE_ITERATIONS, MOST_ITERATIONS = 3, 1000
LAST_UPDATE_BYTES = 32 << 10
NO_POLICY = {
    "running": ("Working on it", "plain"),
    "paused": ("Paused", "plain"),
    "cancelled": ("Cancelled", "plain"),
    "interrupted": ("Interrupted", "warn"),
    "failed": ("It failed", "bad"),
}


def title_of(summary: Summary) -> str:
    untitled = f"Training {summary.env}" if summary.kind == "train" else "Imitate the reference"
    return summary.heading or untitled


def spent_of(history: History) -> dict[str, float]:
    """How much is used of each limit that would stop the session. A new limit must be higher."""
    spent = {"minutes": history.running_seconds / 60, "steps": history.env_steps}
    if not history.has_new_direction:
        spent["iterations"] = len(history.iterations) - history.fresh_start
    if "--max-cost" in history.reason:  # what is left under it does not pay for a call
        spent["max_cost"] = max(history.cost_usd, history.request.budget.max_cost or 0.0)
    return spent


def updates_of(folder: Path, most_bytes: int) -> list[Update]:
    """A trial's last ones. Reward code can write to their file, and a killed job leaves half a line."""
    updates: list[Update] = []
    for line in read_tail(folder / METRICS, most_bytes).splitlines():
        with suppress(ValidationError):
            update = Update.model_validate_json(line)
            # After a resume, the steps since the last checkpoint are trained again.
            while updates and updates[-1].steps >= update.steps:
                updates.pop()
            updates.append(update)
    return updates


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
    def env(self) -> Env:
        return self.history.request.environment.kept_in(self.summary.folder)

    @property
    def in_mujoco(self) -> bool:
        return not self.env.backend.external

    @property
    def follows_commands(self) -> bool:
        """A model's session is given commands in case, so only a reward that shows them counts."""
        candidates = [candidate for it in self.history.iterations for candidate in it.proposed.candidates]
        return any(candidate.dry_run and candidate.dry_run.follows_commands for candidate in candidates)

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

    def limits(self, more: bool) -> dict[str, object]:
        """For the form that resumes it. `more` gives its first minutes and steps again, but no more money."""
        history, request = self.history, self.history.request
        budget, first, spent = request.budget, history.first_budget, spent_of(history)
        limits = {"nodes": request.nodes, "cluster": request.cluster, **dict(budget)}
        if more:
            limits["iterations"] = min(budget.iterations + MORE_ITERATIONS, MOST_ITERATIONS)
            for name in ("minutes", "steps"):
                if limit := getattr(budget, name):
                    limits[name] = max(limit, math.ceil(spent[name] + (getattr(first, name) or limit)))
        return limits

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

    def episode_video(self, evaluation: Evaluation | None) -> EpisodeVideo | None:
        if not (evaluation and evaluation.rendered):
            return None
        file, terms = evaluation.rendered.file, f"evaluations/{evaluation.id}/{TERMS}"
        stored = self.summary.folder / terms
        # The file is written again when another episode is filmed, and a page must notice.
        terms_url = f"{file_url(self.id, terms)}?v={stored.stat().st_mtime_ns}" if stored.is_file() else None
        return EpisodeVideo(file_url(self.id, file), poster_url(self.id, file), terms_url, evaluation)

    def tracking_terms(self, evaluation: Evaluation) -> dict[str, float]:
        """What its trial was last paid per step for following a motion, which no replay of a reward has."""
        trial = self.history.trial_of(evaluation.id)
        if trial.plan.route == "reward" or not (own := trial.candidate.dry_run):
            return {}
        updates = updates_of(self.summary.folder / "trials" / trial.plan.id, LAST_UPDATE_BYTES)
        paid = updates[-1].terms if updates else {}
        return {name: stats.mean for name, stats in paid.items() if name not in own.terms}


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

    def criterion(self, name: str) -> Criterion | None:
        """As it was in the version behind its verdict."""
        versions, decided = self.session.history.versions, self.stored.decided
        listed = versions[decided.version - 1].criteria.criteria if decided and decided.version else []
        return next((criterion for criterion in listed if criterion.name == name), None)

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
    def episode_video(self) -> EpisodeVideo | None:
        return self.session.episode_video(self.finalist)

    @cached_property
    def preview(self) -> EpisodeVideo | None:
        """The newest video of a policy in training."""
        rungs = [rung for trial in self.stored.trials for rung in self.session.history.rungs_of(trial)]
        filmed = [rung for rung in rungs if rung.rendered]
        return self.session.episode_video(max(filmed, key=lambda rung: rung.made.rung, default=None))

    @cached_property
    def plans(self) -> list[PlanSummary]:
        return plans_of(self.session.history, self.number, self.session.summary.folder)

    @property
    def beside_reference(self) -> dict[str, str]:
        """The addresses of the references, the plan and the policy, by title. Empty without a reference."""
        history, policy = self.session.history, self.episode_video or self.preview
        planned = history.plans.get(self.candidate.plan or "")
        clip, plan = (planned.clip_video, planned.video) if planned else (None, None)
        given = {f"Your {reference.kind}": reference.file for reference in history.request.references}
        if not (references := {"Reference": clip} if clip else given):
            return {}
        files = {**references, "Plan" if planned and planned.searched else "Sketch": plan != clip and plan}
        shown = {title: file_url(self.session.id, file) for title, file in files.items() if file}
        return shown | ({"Policy": policy.video} if policy else {})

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
        decided, episode = self.stored.decided, self.episode_video
        return repr((decided and decided.version, self.state, episode and (episode.video, episode.terms)))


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
