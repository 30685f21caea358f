"""Replaces a stopped session's criteria with the person's own."""

from p2p.judges.criteria import Criteria
from p2p.loop.correcting import Evidence, on_show
from p2p.loop.deciding import Bench
from p2p.loop.main import outcome
from p2p.loop.race import Race
from p2p.loop.run import Run
from p2p.loop.showing import Showing
from p2p.store.events import CriteriaFrozen, Stopped


def replace_criteria(run: Run, criteria: Criteria) -> Stopped:
    """Raises `Rejected`, with nothing changed, if they cannot be used."""
    history, evidence = run.history, Evidence(run, on_show(run))
    evidence.check(criteria)
    evidence.measure(criteria)
    # Trials that have begun were given a reward for the old criteria.
    if history.iterations and not history.iterations[-1].raced:
        Race(run, history.iterations[-1]).conclude()
    seen = on_show(run)
    run.session.emit(
        CriteriaFrozen(
            version=history.version + 1,
            criteria=criteria,
            reason="Edited by hand.",
            by_person=True,
            iteration=history.trial_of(seen.id).iteration if seen else None,
        )
    )
    with Showing(run):
        Bench(run, None, None).rescore()
    ended = None if history.redirected else outcome(history)
    return ended or Stopped(status="paused", reason="Its criteria were edited.")
