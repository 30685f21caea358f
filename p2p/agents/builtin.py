"""The built-in author, as the loop sees it."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from p2p.agents.author import Draft, Evidence
from p2p.agents.builtin_steering import amend, plan_of
from p2p.agents.leaning import lean
from p2p.envs.robot import Robot
from p2p.judges.criteria import Criteria
from p2p.models.errors import Rejected
from p2p.reward_templates.intent import Refusal
from p2p.store.history import History
from p2p.store.steering import Correction, Understanding

ATTEMPTS = 3
EXPLORING = {"ent_coef": 0.01}


class BuiltinAuthor:
    def __init__(self, history: History, robot: Robot) -> None:
        self._history, self._robot, self._plan = history, robot, plan_of(history, robot)

    def criteria(self, check: Callable[[Criteria], None]) -> Criteria:
        criteria = Criteria(**self._plan.criteria())
        try:
            check(criteria)
        except Rejected as error:
            raise Refusal(
                f"The built-in criteria cannot tell this intent from an accident. {error}"
            ) from error
        return criteria

    def amend(self, correction: Correction, evidence: Evidence) -> tuple[Criteria, Understanding]:
        return amend(self._history, self._robot, correction, evidence)

    def rewards(self, count: int, check: Callable[[Sequence[Draft]], None]) -> Sequence[Draft]:
        self._plan, changed = plan_of(self._history, self._robot), self._history.recriteria
        if changed and changed.correction and self._history.iterations:
            weights, shown = lean(self._history, self._plan.weights())
            drafts = [Draft(self._plan.source(weights), "term", f"Corrected: {changed.reason}{shown}")]
            check(drafts)
            return drafts
        weights, shortfalls = self._last_weights(), self._shortfalls()
        for _ in range(ATTEMPTS - 1):
            with suppress(Rejected):
                return self._checked(weights, shortfalls, count, check)
            weights = self._plan.revised(weights, shortfalls)  # the pre-screen wants more of the same
        return self._checked(weights, shortfalls, count, check)

    def _last_weights(self) -> dict[str, float]:
        """The newest, not the best, or an edit that did not help would be tried again unchanged."""
        iterations = self._history.iterations
        tried = iterations[-1].proposed.candidates[0].dry_run if iterations else None
        return {name: tried.params.get(name, w) if tried else w for name, w in self._plan.weights().items()}

    def _shortfalls(self) -> dict[str, float]:
        if not (verdict := self._history.parent and self._history.parent.verdict):
            return {}
        return {f.name: 1 - (f.score or 0) for f in verdict.findings if f.episodes_met != verdict.episodes}

    def _checked(
        self,
        weights: dict[str, float],
        shortfalls: dict[str, float],
        count: int,
        check: Callable[[Sequence[Draft]], None],
    ) -> list[Draft]:
        strengthened = self._plan.revised(weights, shortfalls)
        revised, shown = lean(self._history, strengthened)
        if not self._history.best:
            drafts = [Draft(self._plan.source(revised), "initial", "Composed from templates.")]
        else:
            raised = ", ".join(f"{name} to {w:g}" for name, w in strengthened.items() if w != weights[name])
            why = (
                f"For {', '.join(shortfalls)}, raised {raised}."
                if raised
                else "The same weights, trained on." * (not shown)
            )
            drafts = [Draft(self._plan.source(revised), "parameters", (why + shown).strip())]
        if self._history.stalled and count > 1:
            why = "The same, with more exploration, since the last revision brought no gain."
            drafts.append(Draft(self._plan.source(revised, EXPLORING), "hyperparameters", why))
        check(drafts)
        return drafts
