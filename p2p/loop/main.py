"""The loop."""

from concurrent.futures import ThreadPoolExecutor

from p2p.agents.author import Author
from p2p.agents.builtin import BuiltinAuthor
from p2p.loop.control import Halted
from p2p.loop.deciding import Bench
from p2p.loop.freezing import freeze_criteria
from p2p.loop.proposing import propose
from p2p.loop.race import Race
from p2p.loop.run import Run
from p2p.models.choice import BUILTIN
from p2p.models.errors import BudgetSpent
from p2p.store.events import Stopped


def pursue(run: Run) -> Stopped:
    history, request = run.history, run.history.request
    criteria_author, author, bench = _cast(run)
    try:
        freeze_criteria(run, criteria_author)
        while True:
            if not history.iterations or history.iterations[-1].decided:
                _render_finalists(run)  # if a kill or a repair left one without its video
                if history.passed:
                    return Stopped(status="passed")
                if len(history.iterations) >= request.budget.iterations:
                    return _give_up(run, f"No iteration of {request.budget.iterations} passed.")
                run.control.check_budget()
                propose(run, author)
            iteration = history.iterations[-1]
            if not iteration.raced:
                Race(run, iteration).hold()
            with ThreadPoolExecutor(1) as background:  # the video renders while the judges work
                rendering = background.submit(_render_finalists, run)
                bench.decide(iteration)
                rendering.result()
            if request.pause and not history.passed and iteration.number < request.budget.iterations:
                raise Halted("paused", f"It paused after iteration {iteration.number}.")
    except BudgetSpent as spent:
        return _give_up(run, str(spent))


def _render_finalists(run: Run) -> None:
    for iteration in run.history.iterations:
        if iteration.raced and iteration.raced.finalist:
            run.render(run.history.evaluations[iteration.raced.finalist])


def _give_up(run: Run, reason: str) -> Stopped:
    """Trials that all crashed are a failure, which is not the same as a policy that falls short."""
    failures = [trial.failure for trial in run.history.trials.values() if trial.failure]
    if failures and not run.history.best:
        return Stopped(status="failed", reason=f"Every trial failed. The last: {failures[-1].message}")
    return Stopped(status="not_passed", reason=reason)


def _cast(run: Run) -> tuple[Author, Author, Bench]:
    """Who writes the criteria, who writes the rewards, and who judges."""
    request = run.history.request
    if request.model == BUILTIN and not request.vision_model:
        builtin = BuiltinAuthor(run.history, run.robot)
        return builtin, builtin, Bench(run, None, None)
    # The SDKs take seconds to import.
    from p2p.agents.model_author import ModelAuthor
    from p2p.models.client import Client

    writer, vision = (
        Client(name, run.session, request.budget.max_cost, run.control.check_budget)
        if name and name != BUILTIN
        else None
        for name in (request.model, request.vision_model)
    )
    author: Author = (
        ModelAuthor(writer, run.session, run.robot) if writer else BuiltinAuthor(run.history, run.robot)
    )
    seer = ModelAuthor(vision, run.session, run.robot) if vision and request.references else author
    return seer, author, Bench(run, vision, writer)
