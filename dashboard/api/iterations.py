"""A session's iterations."""

from fastapi import APIRouter, HTTPException
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from p2p.dashboard.curves import Curves, curves_of
from p2p.dashboard.library import TheIteration, TheSession
from p2p.dashboard.views import IterationView
from p2p.judges.code_judge import CodeReport
from p2p.judges.hacks import Flag
from p2p.judges.synthesis import Verdict
from p2p.store.events import Candidate, Diagnosed, TrialPlan, Watched
from p2p.store.steering import Overruled

router = APIRouter(prefix="/sessions/{id}/iterations", tags=["Iterations"])


class IterationSummary(BaseModel):
    number: int
    parent: int | None
    state: str
    best: bool
    verdict: Verdict | None
    overruled: Overruled | None
    flags: list[Flag]
    video: str | None
    preview: str | None
    terms: str | None


class TrialResult(BaseModel):
    plan: TrialPlan
    steps: int
    scores: dict[int, float]
    failure: str | None


class IterationDetail(IterationSummary):
    candidates: list[Candidate]
    trials: list[TrialResult]
    finalist: str | None
    code_judge: CodeReport | None
    video_judge: list[Watched]
    diagnoses: list[Diagnosed]


def _summary(iteration: IterationView) -> IterationSummary:
    stored, clip, preview = iteration.stored, iteration.clip, iteration.preview
    return IterationSummary(
        number=iteration.number,
        parent=stored.proposed.parent,
        state=iteration.state,
        best=iteration.is_best,
        verdict=iteration.verdict,
        overruled=stored.overruled,
        flags=stored.decided.flags if stored.decided else [],
        video=clip.video if clip else None,
        preview=preview.video if preview else None,
        terms=clip.terms if clip else None,
    )


@router.get("")
def list_iterations(session: TheSession) -> list[IterationSummary]:
    """Each iteration's verdict, with the addresses of its video and its reward terms per step."""
    return [_summary(iteration) for iteration in session.iterations]


@router.get("/{number}")
def show_iteration(iteration: TheIteration) -> IterationDetail:
    """Its rewards, its race and both judges' reports."""
    history, finalist = iteration.session.history, iteration.finalist
    trials = [
        TrialResult(
            plan=trial.plan,
            steps=trial.reached.steps,
            scores={rung.made.rung: rung.report.score for rung in history.rungs_of(trial)},
            failure=trial.failure.message if trial.failure else None,
        )
        for trial in iteration.stored.trials
    ]
    return IterationDetail(
        **dict(_summary(iteration)),
        candidates=iteration.proposed.candidates,
        trials=trials,
        finalist=finalist.id if finalist else None,
        code_judge=finalist.report if finalist and finalist.reports else None,
        video_judge=iteration.watched,
        diagnoses=iteration.diagnoses,
    )


@router.get("/{number}/curves")
def curves(iteration: TheIteration) -> Curves:
    """Per-term and PPO curves, with the range over seeds."""
    return curves_of(iteration)


@router.get("/{number}/reward", response_class=PlainTextResponse)
def reward(iteration: TheIteration) -> PlainTextResponse:
    """Download the reward that trained its finalist."""
    if iteration.candidate.source is None:
        raise HTTPException(404, "This session trained on the stock reward, which has no file.")
    name = f"reward-{iteration.session.id}-{iteration.number}.py"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return PlainTextResponse(iteration.candidate.source, headers=headers)
