"""A session in brief: what `--json` prints and the Python API returns."""

import textwrap
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from p2p.judges.criteria import figure
from p2p.judges.hacks import Flag
from p2p.judges.verdict import Verdict
from p2p.store.episodes import SavedEpisode
from p2p.store.events import Decided, Planned, Status, TrialPlan
from p2p.store.history import History
from p2p.store.steering import Correction, Overruled

CorrectionState = Literal["waiting", "refused", "unmeasured", "unmet", "met", "overridden"]
ROUTES = {"reward": "reward alone", "plan": "along the plan", "sketch": "along the sketch"}


def route_text(trial: TrialPlan) -> str:
    return ROUTES[trial.route] + ", one policy for each stage" * trial.chained


def heading_of(title: str, intent: str, reading: str) -> str:
    """What to call a session. A reference with no words has only its reading, which may be a paragraph."""
    return title or intent or textwrap.shorten(reading, 80, placeholder="…")


class CorrectionSummary(BaseModel):
    number: int
    text: str
    reading: str
    """How it was understood, or why it was refused."""
    state: CorrectionState
    """Met or not by the best policy."""
    criteria: list[str]
    version: int | None


class EpisodeSummary(BaseModel):
    """An episode saved in the console."""

    number: int
    iteration: int | None
    server: str | None
    seconds: float
    takeovers: int
    passed: bool | None
    """The person's verdict."""
    note: str
    judge_passed: bool | None
    """The code judge's, by the present criteria."""


class PlanMeasure(BaseModel):
    name: str
    value: float | None
    unit: str
    met: bool

    @property
    def reading(self) -> str:
        return (
            "never happened" if self.value is None else f"{figure(round(self.value, 3))} {self.unit}".strip()
        )


class PlanSummary(BaseModel):
    """A motion for training to follow. It is no policy, so it is never a pass."""

    id: str
    iteration: int
    searched: bool
    """False: it is the sketch as drawn."""
    seconds: float
    video: Path | None
    measured: list[PlanMeasure]
    """The criteria whose windows it reaches."""
    problems: list[str]
    """With its sketch."""
    failure: str
    """The time and the cause, or empty."""
    sequel: str
    """What came of its failure."""

    @property
    def title(self) -> str:
        return f"{'Plan' if self.searched else 'Sketch'} {self.id}"

    @property
    def caveat(self) -> str:
        made = "found by the planner" if self.searched else "as drawn, which the physics may not allow"
        return f"A motion of {self.seconds:.3g} s, {made}. Only a trained policy can pass."


class Summary(BaseModel):
    id: str
    status: Status
    reason: str
    """Why it stopped."""
    score: float | None
    """Of the best policy: 0 to 1 from the judges for `run`, the mean return for `train`. None: none yet."""
    iterations: int
    env_steps: int
    train_seconds: float
    """Wall-clock time in which at least one trial was training."""
    video: Path | None
    kind: str
    intent: str
    reading: str
    env: str
    deployable: bool = False
    model: str
    seed: int
    created: datetime
    seconds: float
    cost_usd: float | None
    """None if a model was called whose price is not known."""
    best_iteration: int | None
    evaluation_seeds: list[int]
    """The Gymnasium reset seeds of the episodes behind `score`."""
    verdict: Verdict | None
    flags: list[Flag]
    notices: list[str]
    folder: Path
    title: str = ""
    deleted: bool = False
    forked_from: str | None = None
    pause: bool = False
    """It pauses after every iteration."""
    corrections: list[CorrectionSummary] = []
    overruled: Overruled | None = None
    """The person's word on the best policy, if `verdict` follows that rather than the judges."""
    saved_episodes: list[EpisodeSummary] = []
    plans: list[PlanSummary] = []
    """Of the newest iteration, or of the one that is being prepared."""
    route: str = ""
    """How the best policy was trained."""
    ran_on: dict[str, str] = {}
    """For each trial, the simulator and the device that trained it."""

    @property
    def heading(self) -> str:
        return heading_of(self.title, self.intent, self.reading)

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def kept_in(self, folder: Path) -> "Summary":
        """Its paths are absolute, and the store may have been moved since they were written."""
        if folder == self.folder:
            return self

        def moved(video: Path | None) -> Path | None:
            return video and folder / video.relative_to(self.folder)

        plans = [plan.model_copy(update={"video": moved(plan.video)}) for plan in self.plans]
        return self.model_copy(update={"folder": folder, "video": moved(self.video), "plans": plans})

    def as_seen(self, held: bool) -> "Summary":
        """`held` is whether a controller has the session's lock."""
        if self.status == "running" and not held:
            return self.model_copy(update={"status": "interrupted", "reason": "Its controller died."})
        return self


def summarise(session_id: str, history: History, folder: Path) -> Summary:
    request, leader = history.request, history.best_iteration
    best = leader.decided if leader else None
    evaluation = history.evaluations[best.evaluation] if best and best.evaluation else None
    score = best.verdict.score if best and best.verdict else None
    if evaluation and request.kind == "train":
        score = sum(
            (evaluation.replayed.returns if evaluation.replayed else evaluation.made.stock_returns).values()
        )
    return Summary(
        id=session_id,
        status=history.status,
        reason=history.reason,
        score=score,
        iterations=len(history.iterations),
        env_steps=history.env_steps,
        train_seconds=round(history.train_seconds, 2),
        video=folder / evaluation.rendered.file if evaluation and evaluation.rendered else None,
        kind=request.kind,
        intent=request.intent,
        reading=history.criteria.reading if history.version else "",
        env=request.env,
        deployable=request.conditions.deployable,
        model=request.model,
        seed=request.seed,
        created=datetime.fromtimestamp(history.created, UTC),
        seconds=round(history.running_seconds, 2),
        cost_usd=None if any(call.cost_usd is None for call in history.calls) else history.cost_usd,
        best_iteration=best.iteration if best else None,
        evaluation_seeds=[seed for e in history.batches(evaluation) for seed in e.made.seeds]
        if evaluation
        else [],
        verdict=leader.verdict if leader else None,
        flags=best.flags if best else [],
        notices=history.notices,
        folder=folder,
        title=history.title,
        deleted=history.deleted,
        forked_from=history.forked.session if history.forked else None,
        pause=request.pause,
        corrections=[_correction(correction, best) for correction in history.corrections],
        overruled=leader.overruled if leader else None,
        saved_episodes=[summarise_episode(episode, history.version) for episode in history.episodes.listed],
        plans=plans_of(history, len(history.iterations) + 1, folder)
        or plans_of(history, len(history.iterations), folder),
        route=_special_route(history.trial_of(evaluation.id).plan) if evaluation else "",
        ran_on={id: trial.ran_on for id, trial in history.trials.items() if trial.ran_on},
    )


def _special_route(trial: TrialPlan) -> str:
    return route_text(trial) * (trial.route != "reward" or trial.chained)


def plans_of(history: History, iteration: int, folder: Path) -> list[PlanSummary]:
    """Those made for it, oldest first, and any earlier one that it uses."""
    used = _plans_used(history, iteration)
    plans = [plan for plan in history.plans.values() if plan.iteration == iteration or plan.id in used]
    return [summarise_plan(history, plan, folder) for plan in plans]


def summarise_plan(history: History, plan: Planned, folder: Path) -> PlanSummary:
    measured = plan.report.measured if plan.report else []
    return PlanSummary(
        id=plan.id,
        iteration=plan.iteration,
        searched=plan.searched,
        seconds=round(plan.made.seconds, 6),
        video=folder / plan.video if plan.video else None,
        measured=[PlanMeasure(name=m.name, value=m.typical, unit=m.unit, met=bool(m.met)) for m in measured],
        problems=plan.made.problems,
        failure=plan.failure,
        sequel=_sequel(history, plan) if plan.failure else "",
    )


def _plans_used(history: History, iteration: int) -> set[str | None]:
    proposed = 0 < iteration <= len(history.iterations)
    return {c.plan for c in history.iterations[iteration - 1].proposed.candidates} if proposed else set()


def _sequel(history: History, plan: Planned) -> str:
    preparing = plan.iteration > len(history.iterations)
    by_hand = history.request.kind == "train" or (preparing and history.edited)
    if by_hand or plan.id in _plans_used(history, plan.iteration):
        if plan.usable:
            return "Training follows it all the same."
        return (
            f"Training {'follows the sketch as drawn' if plan.sketched else 'has only the reward'} instead."
        )
    return f"It {'goes' if preparing else 'went'} back to its author."


def summarise_episode(episode: SavedEpisode, version: int) -> EpisodeSummary:
    saved, judged = episode.saved, episode.judged(version)
    return EpisodeSummary(
        number=saved.number,
        iteration=saved.iteration,
        server=saved.server,
        seconds=round(saved.seconds, 6),
        takeovers=len(saved.segments),
        passed=episode.passed,
        note=episode.note,
        judge_passed=judged.passed if judged else None,
    )


def _correction(correction: Correction, best: Decided | None) -> CorrectionSummary:
    reading = correction.understanding.reading if correction.understanding else correction.refusal or ""
    return CorrectionSummary(
        number=correction.number,
        text=correction.text,
        reading=reading,
        state=_state(correction, best),
        criteria=correction.criteria,
        version=correction.version,
    )


def _state(correction: Correction, best: Decided | None) -> CorrectionState:
    if correction.version is None:
        return "waiting" if correction.waiting else "refused"
    if not correction.standing:
        return "overridden"
    if not (best and best.verdict and best.version >= correction.version):
        return "unmeasured"
    found = {finding.status for finding in best.verdict.findings if finding.name in correction.criteria}
    if correction.criteria and not found:
        return "overridden"  # a later correction removed its criteria
    return "met" if found <= {"met"} else "unmeasured" if found <= {"met", "not_judged"} else "unmet"
