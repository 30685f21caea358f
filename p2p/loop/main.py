"""The loop."""

from p2p.agents.author import Author
from p2p.loop import triaging
from p2p.loop.casting import cast
from p2p.loop.control import Halted
from p2p.loop.correcting import take_corrections
from p2p.loop.deciding import Bench
from p2p.loop.freezing import freeze_criteria
from p2p.loop.proposing import draft_rewards, plan_trials
from p2p.loop.race import Race
from p2p.loop.retraining import plan_retraining
from p2p.loop.run import Run
from p2p.loop.showing import Showing
from p2p.models.errors import BudgetSpent
from p2p.store.events import Candidate, Stopped
from p2p.store.history import History


def pursue(run: Run) -> Stopped:
    history = run.history
    criteria_author, author, bench = cast(run)
    reason = f"No iteration of {history.request.budget.iterations} passed."
    with Showing(run) as showing:
        try:
            freeze_criteria(run, criteria_author)
            while True:
                rewards = _iterate(run, author, bench, showing)
                if _steered(history):
                    continue  # whatever was drafted is out of date
                if rewards:
                    plan_trials(run, rewards)
                elif _finished(history):
                    break
        except BudgetSpent as spent:
            reason = str(spent)
            if history.iterations:
                bench.decide(history.iterations[-1])
    return outcome(history) or _give_up(run, reason)


def outcome(history: History) -> Stopped | None:
    """How the session stops, if its best policy leaves nothing to train for."""
    if history.awaits_video:
        return Stopped(
            status="paused",
            reason=f"The measurements pass, but the video judge gave no report. {history.awaits_video} "
            "Resuming asks it again, with no more training.",
        )
    return Stopped(status="passed") if history.passed else None


def _iterate(run: Run, author: Author, bench: Bench, showing: Showing) -> list[Candidate]:
    """Race and judge the newest iteration. Returns the rewards for the next, if there is to be one."""
    history = run.history
    if not history.iterations:
        take_corrections(run, author)
        return draft_rewards(run, author)
    iteration = history.iterations[-1]
    fresh, race = not iteration.decided, Race(run, iteration, showing.preview)
    race.hold()
    showing.finalists()
    take_corrections(run, author)
    # Under criteria that it never trained for, any policy would look ill.
    if not (history.recriteria or (fresh and history.request.pause)) and triaging.corrected(run, iteration):
        bench.decide(iteration)
        plan_retraining(run)  # the same reward, with the learner or the simulator mended
        return _iterate(run, author, bench, showing)
    with race.overtime():
        bench.decide(iteration)
        showing.finalists()
        pausing = fresh and history.request.pause
        rewards = [] if pausing or _finished(history) or _steered(history) else draft_rewards(run, author)
    bench.decide(iteration)  # again only if overtime gave it a better finalist
    if _finished(history):
        return []
    if pausing:
        raise Halted("paused", f"It paused after iteration {iteration.number}.")
    return rewards


def _steered(history: History) -> bool:
    return any(correction.waiting for correction in history.corrections)


def _finished(history: History) -> bool:
    return not history.redirected and (outcome(history) is not None or history.out_of_iterations)


def _give_up(run: Run, reason: str) -> Stopped:
    """Trials that all crashed are a failure, which is not the same as a policy that falls short."""
    failures = [trial.failure for trial in run.history.trials.values() if trial.failure]
    if failures and not run.history.best:
        return Stopped(status="failed", reason=f"Every trial failed. The last: {failures[-1].message}")
    return Stopped(status="not_passed", reason=reason)
