"""The built-in author, as the loop sees it."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from p2p.envs.robot import Robot
from p2p.errors import InputError
from p2p.judges.criteria import Criteria, reading_of
from p2p.llm.agents.author import Draft, Evidence, Misunderstood
from p2p.llm.errors import Rejected
from p2p.loop.takeover_weights import lean
from p2p.reward_templates import corrections
from p2p.reward_templates.composer import Plan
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
        self._plan, changed = plan_of(self._history, self._robot), self._history.new_criteria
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


def plan_of(history: History, robot: Robot) -> Plan:
    """For the intent and every correction that has been understood."""
    return _steer(history, robot)[0]


def check_correction(history: History, robot: Robot, text: str) -> None:
    """Refuses words outside the vocabulary before they are stored, so that no race is cut short for them."""
    waiting = [correction.text for correction in history.corrections if correction.waiting]
    try:
        plan, _ = _steer(history, robot, *((earlier, {}) for earlier in waiting), (text, {}))
        corrections.require_one_meaning(text, plan)
    except Refusal as error:
        raise InputError(str(error)) from error


def amend(
    history: History, robot: Robot, correction: Correction, evidence: Evidence
) -> tuple[Criteria, Understanding]:
    before, current = plan_of(history, robot), history.criteria
    try:
        probing = before.criteria()
        now = evidence.measure(
            Criteria(**probing | {"criteria": [*probing["criteria"], *corrections.probes(before)]})
        )
        measured = now.typical_values() if now else {}
        after, readings = _steer(history, robot, (correction.text, measured))
        criteria = _merged(current, Criteria(**before.criteria()), Criteria(**after.criteria()))
        evidence.check(criteria)
    except (Rejected, ValueError) as error:
        raise Misunderstood(error.reason if isinstance(error, Refusal) else str(error)) from error
    numbers = [earlier.number for earlier in (*_understood(history), correction)]
    return criteria, Understanding(
        number=correction.number,
        reading=readings[-1].reading,
        enforced_by={
            number: list(reading.criteria) for number, reading in zip(numbers, readings, strict=True)
        },
        overrides=[numbers[index] for index in readings[-1].overrides],
        measured=measured,
    )


def _understood(history: History) -> list[Correction]:
    return [correction for correction in history.corrections if correction.understanding]


def _steer(
    history: History, robot: Robot, *more: tuple[str, dict[str, float]]
) -> tuple[Plan, list[corrections.RemarkReading]]:
    earlier = [(c.text, c.understanding.measured) for c in history.corrections if c.understanding]
    return corrections.steer(
        history.request.intent, [corrections.Remark(*remark) for remark in (*earlier, *more)], robot
    )


def _merged(current: Criteria, before: Criteria, after: Criteria) -> Criteria:
    """Applies the change from `before` to `after` to `current`, which the person may have edited."""
    criteria = current.with_changes(before, after)
    if criteria.criteria == after.criteria:
        return criteria.model_copy(update={"reading": after.reading})
    return criteria.model_copy(update={"reading": reading_of(criteria.criteria)})
