"""Changing a session's course: in words, by its reward, by its criteria, or by its verdicts."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from p2p.api.controller import control, dry_run, local_scheduler, opened
from p2p.api.manage import STOPPING_SECONDS
from p2p.errors import InputError
from p2p.inputs.files import MAX_TEXT_BYTES, read_criteria, read_reward
from p2p.inputs.preflight import preflight
from p2p.judges.criteria import Criteria
from p2p.loop.builtin_author import check_correction
from p2p.loop.driver import drive, reopening, resuming_for_request
from p2p.store import lock
from p2p.store.history import History
from p2p.store.request import BUILTIN
from p2p.store.session import Listener, Session
from p2p.store.steering import MAX_REMARK_CHARACTERS, CriteriaEdited, Overruled, RewardEdited, Steered
from p2p.store.summary import Summary
from p2p.training.presets import preset_for
from p2p.training.results import DryRun


def steer(session_id: str, text: str, *, detach: bool = False, on_event: Listener | None = None) -> Summary:
    """Send a correction, such as "land softer".

    A running session takes it up, and a paused one keeps it. One that has ended reopens, and trains here
    unless `detach` is set.
    """
    with opened(session_id, on_event) as session:
        request, text = session.history.request, " ".join(text.split())
        _require_criteria(session)
        if not 0 < len(text) <= MAX_REMARK_CHARACTERS:
            raise InputError(
                f'A correction has 1 to {MAX_REMARK_CHARACTERS} characters, such as "slower, about 1 m/s".'
            )
        if request.model == BUILTIN:
            check_correction(session.history, session.env.describe(), text)
        return _direct(session, Steered(text=text), detach)


def check_reward(session_id: str, source: str) -> DryRun:
    """Dry-run reward code, confined, on the session's robot."""
    if not 0 < len(source.strip().encode(errors="replace")) <= MAX_TEXT_BYTES:
        raise InputError(f"The reward must have some code, and at most {MAX_TEXT_BYTES // 1000} KB of it.")
    with opened(session_id) as session, local_scheduler() as scheduler:
        result = dry_run(scheduler, session.env, source)
        preset_for(session.env.describe()).ppo.changed(result.ppo | session.history.request.ppo)
        return result


def edit_reward(
    session_id: str,
    file: str | Path | None = None,
    *,
    source: str | None = None,
    detach: bool = False,
    on_event: Listener | None = None,
) -> Summary:
    """Train on this reward next, if it passes its dry run. It is taken up as a correction is."""
    if (file is None) == (source is None):
        raise InputError("Give the reward as a file or as `source`, and not both.")
    source = read_reward(file) if file is not None else source or ""
    with opened(session_id, on_event) as session:
        _require_criteria(session)
        return _direct(session, RewardEdited(source=source, dry_run=check_reward(session.id, source)), detach)


class EditConflict(InputError):
    """The criteria changed while they were being edited, in the same place."""


def edit_criteria(session_id: str, criteria: Criteria | str | Path, *, version: int | None = None) -> Summary:
    """Judge by these from now on, and score what is stored again. The session must not be running.

    With the `version` that they were edited from, any change that has been made since is kept.
    """
    criteria = criteria if isinstance(criteria, Criteria) else read_criteria(criteria)
    with opened(session_id) as session, lock.hold(session.folder), local_scheduler() as scheduler:
        before, history = session.seen(held=False), session.history
        _require_criteria(session)
        criteria, old = criteria.open_ended(), history.version
        if version is not None and version != old:
            criteria = _rebased(history, criteria, version)
        if old and criteria == history.criteria:
            return before
        session.emit(resuming_for_request(history), CriteriaEdited(criteria=criteria))
        drive(session, scheduler)
        if history.edit_refusal:
            raise InputError(f"The edited criteria cannot be used. {history.edit_refusal}")
        if history.version == old:
            raise InputError(history.reason)
        return session.summary()


def _rebased(history: History, edited: Criteria, version: int) -> Criteria:
    """The present criteria, with the changes that were made to an earlier version."""
    if not 1 <= version <= history.version:
        raise InputError(f"The criteria have no version {version}. The newest is {history.version}.")
    base, newest = history.versions[version - 1].criteria, history.criteria
    with suppress(ValidationError):
        merged, reversed_ = newest.with_changes(base, edited), edited.with_changes(base, newest)
        if {c.name: c for c in merged.criteria} == {c.name: c for c in reversed_.criteria} and (
            merged.model_dump(exclude={"criteria"}) == reversed_.model_dump(exclude={"criteria"})
        ):
            return merged
    raise EditConflict(
        f"Nothing was saved: you edited version {version}, and version {history.version} has since changed "
        "the same thing. Open the criteria again, and make your change there."
    )


def overrule(session_id: str, iteration: int | None, passed: bool, note: str = "") -> Summary:
    """Replace the judges' pass or fail for an iteration, by default the best one."""
    with opened(session_id) as session:
        _require_criteria(session)
        history = session.history
        judged = {it.number: it.decided for it in history.iterations if it.decided and it.verdict}
        decided = history.best if iteration is None else judged.get(iteration)
        if decided is None:
            have = f"These have one: {', '.join(map(str, judged))}." if judged else "Wait for the first."
            raise InputError(
                f"There is no verdict for {f'iteration {iteration}' if iteration else 'it'}. {have}"
            )
        session.emit(
            Overruled(iteration=decided.iteration, version=decided.version, passed=passed, note=note.strip())
        )
        from p2p.sweeps.files import refresh_sweeps_of  # it loads Jinja and PyAV

        refresh_sweeps_of(session.id)
        return session.seen()


def _require_criteria(session: Session) -> None:
    session.history.require_not_deleted()
    if session.history.request.kind != "run":
        raise InputError("A session of `p2p train` has no criteria to steer by. Start one with `p2p run`.")


def _direct(session: Session, event: Steered | RewardEdited, detach: bool) -> Summary:
    """A controller reads the log as it writes its last event, so only one that has ended misses this."""
    session.emit(event)
    if session.history.status in ("running", "paused", "interrupted"):
        return session.seen()
    # Without the lock: a node that hangs must not keep the session from being resumed elsewhere.
    preflight(session.history.request, session.env, bool(session.history.version))
    lock.wait_until_free(session.folder, STOPPING_SECONDS, lambda: session.seen().status == "running")
    if session.seen().status == "running":
        return session.seen()
    with lock.hold(session.folder) as held:
        session.catch_up()
        session.history.require_not_deleted()
        session.emit(reopening(session.history))
        control(session, held, detach)
    return session.summary()
