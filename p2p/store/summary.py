"""A session in brief: what `--json` prints and the Python API returns."""

from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel

from p2p.judges.hacks import Flag
from p2p.judges.synthesis import Verdict
from p2p.store.events import Status
from p2p.store.history import History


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

    @property
    def passed(self) -> bool:
        return self.status == "passed"


def summarise(session_id: str, history: History, folder: Path) -> Summary:
    request, best = history.request, history.best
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
        model=request.model,
        seed=request.seed,
        created=datetime.fromtimestamp(history.created, UTC),
        seconds=round(history.running_seconds, 2),
        cost_usd=None if any(call.cost_usd is None for call in history.calls) else history.cost_usd,
        best_iteration=best.iteration if best else None,
        evaluation_seeds=evaluation.made.seeds if evaluation else [],
        verdict=best.verdict if best else None,
        flags=best.flags if best else [],
        notices=history.notices,
        folder=folder,
    )
