"""The loop."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from p2p.loop.casting import cast
from p2p.loop.control import Halted
from p2p.loop.freezing import freeze_criteria
from p2p.loop.proposing import draft_rewards, plan_trials
from p2p.loop.race import Race
from p2p.loop.run import Run
from p2p.models.errors import BudgetSpent
from p2p.store.events import Stopped


def pursue(run: Run) -> Stopped:
    history, request = run.history, run.history.request
    criteria_author, author, bench = cast(run)
    reason = f"No iteration of {request.budget.iterations} passed."
    with _rendering(run) as render_finalists:
        try:
            freeze_criteria(run, criteria_author)
            if not history.iterations:
                plan_trials(run, draft_rewards(run, author))
            while True:
                iteration = history.iterations[-1]
                last, pausing = (
                    iteration.number >= request.budget.iterations,
                    request.pause and not iteration.decided,
                )
                race = Race(run, iteration)
                race.hold()
                render_finalists()
                with race.overtime():
                    bench.decide(iteration)
                    rewards = None if history.passed or last or pausing else draft_rewards(run, author)
                bench.decide(iteration)  # again only if overtime gave it a better finalist
                if history.passed or last:
                    break
                if rewards is None:
                    raise Halted("paused", f"It paused after iteration {iteration.number}.")
                plan_trials(run, rewards)
        except BudgetSpent as spent:
            reason = str(spent)
            if history.iterations:
                bench.decide(history.iterations[-1])
    return Stopped(status="passed") if history.passed else _give_up(run, reason)


def _give_up(run: Run, reason: str) -> Stopped:
    """Trials that all crashed are a failure, which is not the same as a policy that falls short."""
    failures = [trial.failure for trial in run.history.trials.values() if trial.failure]
    if failures and not run.history.best:
        return Stopped(status="failed", reason=f"Every trial failed. The last: {failures[-1].message}")
    return Stopped(status="not_passed", reason=reason)


@contextmanager
def _rendering(run: Run) -> Iterator[Callable[[], object]]:
    """Videos render in the background, and all are there at the end."""

    def render_finalists() -> None:
        for iteration in run.history.iterations:
            if iteration.raced and iteration.raced.finalist:
                run.render(run.history.evaluations[iteration.raced.finalist])

    with ThreadPoolExecutor(1) as background, run.abandoning_on(KeyboardInterrupt):
        yield lambda: background.submit(render_finalists)
        background.submit(render_finalists).result()
