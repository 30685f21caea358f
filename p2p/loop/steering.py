"""Turns a correction, or an edit by hand, into a new version of the criteria."""

from typing import Any

from pydantic import ValidationError

from p2p.errors import first_problem
from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria
from p2p.llm.agents.author import Author, Misunderstood
from p2p.llm.errors import Rejected
from p2p.loop.criteria import check_criteria, with_hardware_limits
from p2p.loop.race import Race
from p2p.runner.run import Run
from p2p.store.events import CorrectionRefused, CriteriaFrozen, EditRefused
from p2p.store.history import Evaluation
from p2p.store.steering import Correction
from p2p.workers.errors import JobFailed


def read_correction(run: Run, author: Author) -> None:
    """The oldest one that waits."""
    correction = next(correction for correction in run.history.corrections if correction.waiting)
    run.session.stage("Reading the correction")
    watched = corrected_policy(run)
    try:
        criteria, understanding = author.amend(correction, StoredRollouts(run, watched))
        criteria = with_hardware_limits(run.robot, criteria)
        edited = _with_later_edits(run, criteria, correction)
    except Misunderstood as error:
        run.session.emit(CorrectionRefused(number=correction.number, reason=str(error)))
        return
    unedited = criteria.open_ended() if edited else None
    _freeze(
        run, edited or criteria, understanding.reading, watched, correction=understanding, unedited=unedited
    )


def apply_edit(run: Run) -> None:
    history, criteria = run.history, run.history.criteria_edit
    assert criteria is not None
    rollouts = StoredRollouts(run, corrected_policy(run))
    try:
        rollouts.check(criteria)
        rollouts.measure(criteria)
    except Rejected as error:
        run.session.emit(EditRefused(reason=str(error)))
        return
    # Trials that have begun were given a reward for the old criteria.
    if history.iterations and not history.iterations[-1].raced:
        Race(run, history.iterations[-1]).conclude()
    _freeze(run, criteria, "Edited by hand.", corrected_policy(run))


def _freeze(run: Run, criteria: Criteria, reason: str, watched: Evaluation | None, **fields: Any) -> None:
    history = run.history
    iteration = history.trial_of(watched.id).iteration if watched else None
    known = {"version": history.version + 1, "reason": reason, "by_person": True, "iteration": iteration}
    run.session.emit(CriteriaFrozen(criteria=criteria, **known | fields))


def _with_later_edits(run: Run, corrected: Criteria, correction: Correction) -> Criteria | None:
    """The later word stands. None if the correction undid no edit that was made while it waited."""
    criteria = corrected = corrected.open_ended()
    try:
        for before, after in correction.later_edits:
            criteria = criteria.with_changes(before, after)
        if criteria == corrected:
            return None
        check_criteria(run, criteria)
    except (Rejected, ValidationError) as error:
        why = first_problem(error) if isinstance(error, ValidationError) else error
        raise Misunderstood(f"It does not go with the edit by hand that came after it. {why}") from error
    return criteria


def corrected_policy(run: Run) -> Evaluation | None:
    """The policy that the person is talking about: the last race's winner if it leads, else the parent."""
    history = run.history
    parent = history.evaluations[history.parent.evaluation or ""] if history.parent else None
    last = history.iterations[-1] if history.iterations else None
    if not (last and last.raced and last.raced.finalist) or last.decided:
        return parent
    if history.new_criteria and history.new_criteria.iteration == last.number:
        return history.evaluations[last.raced.finalist]  # an earlier correction was about it too
    rivals = [run.at_full_length(e) for e in (history.evaluations[last.raced.finalist], parent) if e]
    return max(rivals, key=lambda evaluation: run.score(evaluation).score)


class StoredRollouts:
    """See `p2p.llm.agents.author.Evidence`."""

    def __init__(self, run: Run, seen: Evaluation | None) -> None:
        self._run, self._seen = run, seen

    def check(self, criteria: Criteria) -> None:
        check_criteria(self._run, criteria)

    def measure(self, criteria: Criteria) -> CodeReport | None:
        if self._seen is None:
            return None
        at_full_length = self._run.at_full_length(self._seen, criteria.seconds)
        try:
            return self._run.jobs.judge(criteria, self._run.session.trajectory(at_full_length.id))
        except JobFailed as error:
            if error.kind != "code":
                raise
            raise Rejected(str(error)) from error
