"""Reading, stopping, naming, copying, exporting and removing sessions, from any process."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from p2p.api.controller import local_scheduler, opened
from p2p.envs.catalog import ENV_IDS, Env
from p2p.envs.robot import Robot
from p2p.errors import InputError
from p2p.exports.formats import export_session
from p2p.inputs.environment import chosen_env
from p2p.inputs.files import check_picture_name, save_picture
from p2p.inputs.preflight import as_input_errors
from p2p.loop.driver import reopening, resuming
from p2p.store import lock
from p2p.store.database import Store
from p2p.store.events import Stopped
from p2p.store.fork import copy_up_to
from p2p.store.request import Request
from p2p.store.steering import Deleted, PauseSet, Renamed, Requested
from p2p.store.summary import Summary
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed
from p2p.workers.render_client import NoRenderer, RenderClient
from p2p.workers.sketch_client import draw_robot


def show(session_id: str) -> Summary:
    with Store() as store:
        return store.summary(store.find(session_id))


def sessions(*, deleted: bool = False) -> list[Summary]:
    """What `p2p list` prints, newest first."""
    with Store() as store:
        return store.summaries(deleted)


def export(
    session_id: str,
    *,
    format: str,
    out: str | Path,
    episodes: str | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> list[Path]:
    """Write the best policy, or its episodes, to `out`. Returns every file written, or a dataset's folder.

    For `lerobot`, `episodes` is saved, evaluation or all; `on_progress` gets frames drawn and in all.
    """
    with opened(session_id) as session:
        return export_session(session, format, Path(out).expanduser(), episodes, local_scheduler, on_progress)


def fork(session_id: str, iteration: int | None = None, *, seed: int | None = None) -> Summary:
    """A new, paused session that is this one as it stood after an iteration, by default the best.

    With the same seed and nothing changed, it would train the same trials again.
    """
    with opened(session_id) as session:
        request = session.history.request
        if request.kind != "run":
            raise InputError("A session of `p2p train` has no iterations to fork from. Train again instead.")
        request = request if seed is None else Request.model_validate(dict(request) | {"seed": seed})
        with copy_up_to(session, iteration, request) as copy:
            copy.emit(reopening(copy.history))
            copy.emit(Stopped(status="paused", reason=f"It was forked from {session.id}."))
            return copy.summary()


def rename(session_id: str, title: str) -> Summary:
    """An empty title brings the intent back."""
    with opened(session_id) as session:
        session.emit(Renamed(title=" ".join(title.split())))
        return session.seen()


def delete(session_id: str, *, forever: bool = False) -> Summary:
    """Hide it from lists until `restore`. `forever` removes its records and files instead."""
    with opened(session_id) as session, lock.hold(session.folder):
        summary = session.seen(held=False).model_copy(update={"deleted": True})
        if forever:  # with no event first, which a full disk would refuse
            session.store.purge(session.id)
        else:
            session.emit(Deleted(deleted=True))
        return summary


def restore(session_id: str) -> Summary:
    """Undo `delete`. Here `last` is the newest session that is deleted."""
    with opened(session_id, deleted=True) as session:
        session.emit(Deleted(deleted=False))
        return session.seen()


def robots() -> list[Robot]:
    """What `p2p envs` prints."""
    return [Env(env_id).describe() for env_id in ENV_IDS]


def robot(
    env: str,
    env_kwargs: Mapping[str, Any] | None = None,
    *,
    picture: str | Path | None = None,
    deployable: bool = False,
    terrain: str | None = None,
) -> Robot:
    """With `picture`, it is drawn to that JPEG file too, with its roles labelled."""
    check_picture_name(picture)
    with as_input_errors():
        chosen = chosen_env(env, env_kwargs, deployable, terrain)
        if not picture:
            return chosen.describe()
        with tempfile.TemporaryDirectory(prefix="p2p-") as staging, local_scheduler() as scheduler:
            jobs = JobClient(scheduler, kept := chosen.keep(Path(staging)))
            try:
                save_picture(draw_robot(jobs, RenderClient(jobs), Path(staging, "robot")), picture)
            except (JobFailed, NoRenderer) as error:
                raise InputError(str(error)) from error
            return kept.describe()


STOPPING_SECONDS = 60.0


def cancel(session_id: str, *, wait: bool = True) -> Summary:
    """Stop it at once, and wait until it has. Its best result is kept."""
    return _ask_to_stop(session_id, "cancel", wait)


def pause(session_id: str, *, wait: bool = True) -> Summary:
    """Stop it once its trials have saved their checkpoints, and wait until it has."""
    return _ask_to_stop(session_id, "pause", wait)


def pause_each_iteration(session_id: str, on: bool = True) -> Summary:
    """Switch `--pause` on or off, while it runs or not."""
    with opened(session_id) as session:
        session.emit(PauseSet(on=on))
        return session.seen()


def _ask_to_stop(session_id: str, action: Literal["cancel", "pause"], wait: bool) -> Summary:
    with opened(session_id) as session:
        if lock.is_held(session.folder):
            if action not in session.history.requested or session.history.status != "running":
                session.emit(Requested(action=action))
            lock.wait_until_free(session.folder, STOPPING_SECONDS * wait)
        if action == "cancel" and session.seen().status in ("interrupted", "paused"):
            lock.wait_until_free(session.folder, STOPPING_SECONDS)
            with lock.hold(session.folder):
                session.emit(resuming(session.history))
                session.emit(Stopped(status="cancelled", reason="It was cancelled."))
        return session.seen()
