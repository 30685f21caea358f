"""What has become of a sweep's sessions since their cases were settled.

A case's result is about the policies that were trained for its sentence within its arm's budget. Overruling
the verdict on one of those changes the result. More training, a correction or a deletion does not.
"""

from pathlib import Path
from typing import Any

from p2p.store.database import Store
from p2p.store.events import Decided, Resumed
from p2p.store.history import History
from p2p.store.steering import Deleted, Overruled
from p2p.store.summary import summarise
from p2p.sweeps.record import SETTLED, CaseResult, Revised, SweepRecord

UNCHECKED = {"reference_episodes": None, "reference_passes": None, "reference_reasons": ()}
_last_stops: dict[tuple[Path, str, float], int] = {}


def revisions(record: SweepRecord) -> tuple[CaseResult, ...]:
    """The results that are no longer as the sweep's log has them."""
    settled = [it for it in list(record.results.values()) if it.status in SETTLED and it.session]
    if not settled:
        return ()
    with Store() as store:
        revised = [_revised(store, record, result) for result in settled]
    return tuple(new for new, old in zip(revised, settled, strict=True) if new != old)


def current_results(record: SweepRecord) -> dict[int, CaseResult]:
    return record.results | {result.case: result for result in revisions(record)}


def log_revisions(record: SweepRecord) -> None:
    """The caller holds the sweep's lock, and no case is running."""
    for result in revisions(record):
        if result.steered and result != record.revised.get(result.case):
            record.add(Revised(result=result))


def history_as_settled(store: Store, session: str, settled_at: float) -> tuple[History, str | None]:
    """The session as its case ended, under later overrules, and the evaluation that was then the best."""
    history, entries = History(), store.events(session)
    for _, when, event in entries:
        if when <= settled_at:
            history.apply(event, when)
    best = history.best.evaluation if history.best else None
    judged = {it.number: it.decided for it in history.iterations if it.decided}
    for _, when, event in entries:
        if when <= settled_at or not isinstance(event, Decided | Overruled) or event.iteration not in judged:
            continue
        if isinstance(event, Decided):
            if event.evaluation != judged[event.iteration].evaluation:
                del judged[event.iteration]  # its overrules are of another policy from here on
        elif event.version <= history.version:  # later criteria are not the suite's sentence
            history.apply(event, when)
    return history, best


def _revised(store: Store, record: SweepRecord, result: CaseResult) -> CaseResult:
    session = str(result.session)
    folder, settled_at = store.folder(session), record.settled_at[result.case]
    if not folder.exists():
        result = record.revised.get(result.case, result)
        lost = {} if result.settled else {"reference": "not_run", **UNCHECKED}
        return result.model_copy(update={"later": "deleted", "video": None, **lost})
    entries = store.events(session, after=_last_stop(store, session, settled_at))
    later = [event for _, when, event in entries if when > settled_at or isinstance(event, Overruled)]
    deleted = [event.deleted for event in later if isinstance(event, Deleted)][-1:] == [True]
    continued = any(isinstance(event, Resumed) for event in later)
    changes: dict[str, Any] = {"later": "deleted" if deleted else "continued" if continued else None}
    if any(isinstance(event, Overruled) for event in later):
        history, first_best = history_as_settled(store, session, settled_at)
        if history.best and any(iteration.overrule for iteration in history.iterations):
            summary = summarise(session, history, folder)
            changes |= {
                "status": "passed" if history.passed else "not_passed",
                "reason": summary.reason,
                "score": summary.score,
                "video": summary.video and summary.video.relative_to(folder).as_posix(),
                "steered": True,
            }
            checked = result.evaluation or first_best
            if result.reference in ("passed", "failed") and checked != history.best.evaluation:
                changes |= {"reference": "outdated", **UNCHECKED}
    return result.model_copy(update=changes)


def _last_stop(store: Store, session: str, before: float) -> int:
    """The sequence number of the session's last stop before then. Only later events need to be read."""
    if (key := (store.home, session, before)) not in _last_stops:
        stops = store.events(session, kind="stopped")
        _last_stops[key] = max((seq for seq, when, _ in stops if when <= before), default=0)
    return _last_stops[key]
