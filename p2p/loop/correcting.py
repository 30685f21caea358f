"""Turns each waiting correction into a new version of the criteria."""

from pydantic import ValidationError

from p2p.agents.author import Author, Misunderstood
from p2p.errors import first_problem
from p2p.jobs.faults import JobFailed
from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria
from p2p.loop.freezing import check_criteria
from p2p.loop.run import Run
from p2p.models.errors import Rejected
from p2p.store.events import CorrectionRefused, CriteriaFrozen
from p2p.store.history import Evaluation
from p2p.store.steering import Correction


def take_corrections(run: Run, author: Author) -> None:
    history = run.history
    while correction := next((c for c in history.corrections if c.waiting), None):
        run.control.check_budget()
        run.session.stage("Reading the correction")
        seen = on_show(run)
        try:
            criteria, understanding = author.amend(correction, Evidence(run, seen))
            edited = _with_later_edits(run, criteria, correction)
        except Misunderstood as error:
            run.session.emit(CorrectionRefused(number=correction.number, reason=str(error)))
            continue
        run.session.emit(
            CriteriaFrozen(
                version=history.version + 1,
                criteria=edited or criteria,
                unedited=criteria.open_ended() if edited else None,
                reason=understanding.reading,
                by_person=True,
                correction=understanding,
                iteration=history.trial_of(seen.id).iteration if seen else None,
            )
        )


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


def on_show(run: Run) -> Evaluation | None:
    """The policy that the person is talking about: the last race's winner if it leads, else the parent."""
    history = run.history
    parent = history.evaluations[history.parent.evaluation or ""] if history.parent else None
    last = history.iterations[-1] if history.iterations else None
    if not (last and last.raced and last.raced.finalist) or last.decided:
        return parent
    if history.recriteria and history.recriteria.iteration == last.number:
        return history.evaluations[last.raced.finalist]  # an earlier correction was about it too
    rivals = [run.covering(e) for e in (history.evaluations[last.raced.finalist], parent) if e]
    return max(rivals, key=lambda evaluation: run.score(evaluation).score)


class Evidence:
    """See `p2p.agents.author.Evidence`."""

    def __init__(self, run: Run, seen: Evaluation | None) -> None:
        self._run, self._seen = run, seen

    def check(self, criteria: Criteria) -> None:
        check_criteria(self._run, criteria)

    def measure(self, criteria: Criteria) -> CodeReport | None:
        if self._seen is None:
            return None
        covering = self._run.covering(self._seen, criteria.seconds)
        try:
            return self._run.lab.judge(criteria, self._run.session.trajectory(covering.id))
        except JobFailed as error:
            if error.kind != "code":
                raise
            raise Rejected(str(error)) from error
