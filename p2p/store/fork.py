"""Copies a session, as it stood after one of its iterations, into a new one."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from p2p.errors import InputError
from p2p.store import episodes, lock, steering
from p2p.store import events as ev
from p2p.store.history import History
from p2p.store.request import Request
from p2p.store.session import Session

# Model calls were paid for, and lessons learned, once.
LEFT_BEHIND = (
    ev.ModelCalled,
    ev.Learned,
    steering.Requested,
    steering.Renamed,
    steering.Deleted,
    ev.FeatureEvent,
)


@contextmanager
def copy_up_to(source: Session, number: int | None, request: Request) -> Iterator[Session]:
    """Yields the copy with its lock held. It runs under `request`."""
    store, history = source.store, source.history
    judged = [it.number for it in history.iterations if it.decided and it.decided.evaluation]
    number = history.best.iteration if number is None and history.best else number
    if number is None or number not in judged:
        have = f"These have one: {', '.join(map(str, judged))}." if judged else "None has one yet."
        raise InputError(f"A fork starts from an iteration with a policy. {have}")
    events, past = _events_up_to(source, number), History()
    for when, event in events:
        past.apply(event, when)
    folder = store.folder(copy_id := store.new_id())
    with lock.hold(folder):
        kept = [*map(source.trial_folder, past.trials), *map(source.evaluation_folder, past.evaluations)]
        kept += [*map(source.episode_folder, past.episodes.by_number), *map(source.plan_folder, past.plans)]
        for path in filter(lambda path: path.exists(), kept):
            shutil.copytree(path, folder / source.relative(path), symlinks=True)
        files = [file for reference in request.references for file in (reference.file, *reference.sheets)]
        for file in {*files, *(trial.plan.starts for trial in past.trials.values() if trial.plan.starts)}:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source.folder / file, folder / file)
        source.env.keep(folder)
        with store.writing():
            for when, event in events:
                started = isinstance(event, ev.Started)
                store.append(
                    copy_id, event.model_copy(update={"request": request}) if started else event, when
                )
        copy = Session(store, copy_id)
        copy.emit(ev.Forked(session=source.id, iteration=number))
        yield copy


def _events_up_to(source: Session, number: int) -> list[tuple[float, ev.Event]]:
    """To the iteration's verdict, with the videos, overrules and saved episodes that came later."""
    log = [(when, event) for _, when, event in source.store.events(source.id)]
    finalist = source.history.iterations[number - 1].decided
    assert finalist and finalist.evaluation
    end = 1 + next(
        index
        for index, (_, event) in enumerate(log)
        if isinstance(event, ev.Decided)
        and event.evaluation
        and finalist.evaluation.startswith(event.evaluation)
    )
    made = {event.id for _, event in log[:end] if isinstance(event, ev.Evaluated)}
    version = sum(isinstance(event, ev.CriteriaFrozen) for _, event in log[:end])
    saved = {
        event.number
        for index, (_, event) in enumerate(log)
        if isinstance(event, episodes.EpisodeSaved) and (index < end or event.evaluation in made)
    }
    later = [
        (when, event)
        for when, event in log[end:]
        if (isinstance(event, ev.Rendered) and event.evaluation in made)
        or (isinstance(event, steering.Overruled) and event.iteration <= number and event.version <= version)
        or (isinstance(event, episodes.EpisodeEvent) and _concerns(event, saved, version))
    ]
    return [(when, event) for when, event in log[:end] + later if not isinstance(event, LEFT_BEHIND)]


def _concerns(event: episodes.EpisodeEvent, saved: set[int], version: int) -> bool:
    if isinstance(event, episodes.EpisodeScored | episodes.EpisodeReviewed) and event.version > version:
        return False
    return isinstance(event, episodes.StartsSet) or event.number in saved
