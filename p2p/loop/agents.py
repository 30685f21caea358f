"""Who writes a session's criteria, who writes its rewards, and who judges. Each is made when first needed."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from p2p.llm.agents.author import Author
from p2p.loop.builtin_author import BuiltinAuthor
from p2p.loop.verdicts import Judges
from p2p.runner.run import Run
from p2p.store.request import BUILTIN
from p2p.triage_agent import schedule
from p2p.triage_agent.report import triage_text

if TYPE_CHECKING:
    from p2p.llm.client import ModelClient


class Agents:
    def __init__(self, run: Run) -> None:
        self._run, self._request = run, run.history.request

    @cached_property
    def author(self) -> Author:
        run = self._run
        return self._model_author(self._writer) if self._writer else BuiltinAuthor(run.history, run.robot)

    @property
    def criteria_author(self) -> Author:
        """Only the vision model can read a reference image or video."""
        return self._model_author(self._vision) if self._request.references and self._vision else self.author

    @cached_property
    def judges(self) -> Judges:
        history = self._run.history
        # An edit needs no key, and costs nothing.
        if history.status_before and not schedule.requested(history):
            return Judges(self._run, None, None)
        return Judges(self._run, self._vision, self._writer)

    @cached_property
    def _writer(self) -> "ModelClient | None":
        return self._client(self._request.model, self._run.control.check_budget)

    @cached_property
    def _vision(self) -> "ModelClient | None":
        """`Judges` knows when this one may go past the minutes and steps."""
        return self._client(self._request.vision_model, self._run.control.check)

    def _client(self, name: str | None, before_call: Callable[[], None]) -> "ModelClient | None":
        if not name or name == BUILTIN:
            return None
        from p2p.llm.client import ModelClient  # the SDKs take seconds to import

        return ModelClient(name, self._run.session, self._request.budget.max_cost, before_call)

    def _model_author(self, client: "ModelClient") -> Author:
        from p2p.llm.agents.model_author import ModelAuthor
        from p2p.llm.agents.pictures import Pictures

        run = self._run
        pictures = Pictures(run.session, run.jobs, run.renders, self._vision)
        return ModelAuthor(client, run.session, run.robot, triage_text, pictures)
