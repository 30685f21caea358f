"""The built-in author, as the loop sees it."""

from collections.abc import Callable, Sequence

from p2p.agents.author import Draft
from p2p.envs.robot import Robot
from p2p.judges.criteria import Criteria
from p2p.models.errors import Rejected
from p2p.reward_templates.composer import compose
from p2p.reward_templates.intent import Refusal
from p2p.store.history import History

ATTEMPTS = 3


class BuiltinAuthor:
    def __init__(self, history: History, robot: Robot) -> None:
        self._history, self._plan = history, compose(history.request.intent, robot)

    def criteria(self, check: Callable[[Criteria], None]) -> Criteria:
        criteria = Criteria(**self._plan.criteria())
        try:
            check(criteria)
        except Rejected as error:
            raise Refusal(
                f"The built-in criteria cannot tell this intent from an accident. {error}"
            ) from error
        return criteria

    def rewards(self, count: int, check: Callable[[Sequence[Draft]], None]) -> Sequence[Draft]:
        history, weights, shortfalls = self._history, self._plan.weights(), {}
        if (best := history.best) and best.evaluation and best.verdict:
            shortfalls = {
                f.name: 1 - (f.score or 0)
                for f in best.verdict.findings
                if f.episodes_met != best.verdict.episodes
            }
            # From the newest weights, or an edit that did not help would be tried again unchanged.
            tried = history.iterations[-1].proposed.candidates[0].dry_run
            weights = {name: tried.params[name] for name in weights} if tried else weights
        for attempt in range(1, ATTEMPTS + 1):
            revised = self._plan.revised(weights, shortfalls)
            changes = ", ".join(
                f"{name} to {revised[name]:g}" for name in weights if revised[name] != weights[name]
            )
            rationale = (
                f"For {', '.join(shortfalls)}: raised {changes}." if changes else "Composed from templates."
            )
            drafts = [Draft(self._plan.source(revised), "parameters" if best else "initial", rationale)]
            try:
                check(drafts)
                break
            except Rejected:
                if attempt == ATTEMPTS:
                    raise
            weights = revised
        return drafts
