"""Who writes a session's criteria, who writes its rewards, and who judges."""

from collections.abc import Callable

from p2p.agents.author import Author
from p2p.agents.builtin import BuiltinAuthor
from p2p.loop.deciding import Bench
from p2p.loop.run import Run
from p2p.models.choice import BUILTIN


def cast(run: Run) -> tuple[Author, Author, Bench]:
    request = run.history.request
    if not request.uses_models:
        builtin = BuiltinAuthor(run.history, run.robot)
        return builtin, builtin, Bench(run, None, None)
    # The SDKs take seconds to import.
    from p2p.agents.model_author import ModelAuthor
    from p2p.models.client import Client

    def client(name: str | None, before_call: Callable[[], None]) -> Client | None:
        if not name or name == BUILTIN:
            return None
        return Client(name, run.session, request.budget.max_cost, before_call)

    writer = client(request.model, run.control.check_budget)
    vision = client(request.vision_model, run.control.check)  # `Bench` knows when it may go past the budget
    author = ModelAuthor(writer, run.session, run.robot) if writer else BuiltinAuthor(run.history, run.robot)
    seer = ModelAuthor(vision, run.session, run.robot) if vision and request.references else author
    return seer, author, Bench(run, vision, writer)
