"""The built-in author, as the loop sees it."""

from collections import Counter
from collections.abc import Callable, Sequence

from p2p.envs.robot import Robot
from p2p.errors import InputError
from p2p.judges.criteria import Criteria, reading_of
from p2p.judges.verdict import NEAR_MISS
from p2p.llm.agents.author import Draft, Evidence, Misunderstood
from p2p.llm.errors import Rejected
from p2p.loop.takeover_weights import lean
from p2p.reward_templates import corrections
from p2p.reward_templates.composer import Plan, Route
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
        history, changed = self._history, self._history.new_criteria
        self._plan = plan_of(history, self._robot)
        corrected = changed.reason if changed and changed.correction and history.iterations else None
        weights = self._plan.weights() if corrected else self._last_weights()
        shortfalls = {} if corrected else self._shortfalls()
        for attempts_left in reversed(range(ATTEMPTS)):
            failed = self._failed_plans()
            drafts = self._drafts(self._routes(bool(attempts_left))[:count], weights, shortfalls, corrected)
            if history.stalled and len(drafts) < count and not corrected:
                drafts.append(self._exploring(drafts[0], weights, shortfalls))
            try:
                check(drafts)
            except Rejected:
                if not attempts_left:
                    raise
                if self._failed_plans() == failed:  # so the pre-screen wants more of the same
                    weights = self._plan.revised(weights, shortfalls)
            else:
                break
        return drafts

    def _routes(self, new_sketch: bool) -> list[Route]:
        """The best policy's route. Beside it, unless that is nearly there, the least tried of the others."""
        history, plan, parent = self._history, self._plan, self._history.parent
        tried = Counter(plan.route_of(trial.candidate.source or "") for trial in history.trials.values())
        sketches = [route for route in plan.routes() if route.flight]
        routes = [route for route in plan.routes() if not route.flight]
        if sketches and new_sketch:
            routes.insert(
                0, sketches[(self._failed_plans() + sum(r in tried for r in sketches)) % len(sketches)]
            )
        if not (parent and parent.evaluation and parent.verdict):
            return routes
        source = history.trial_of(parent.evaluation).candidate.source or ""
        # A correction may have changed the sketch.
        best = next(r for r in (plan.route_of(source), *routes) if r and (new_sketch or not r.flight))
        if (parent.verdict.score >= NEAR_MISS or history.new_criteria) and not history.stalled:
            return [best]
        return [best, *sorted((route for route in routes if route != best), key=lambda r: tried[r])[:1]]

    def _failed_plans(self) -> int:
        return sum(bool(plan.failure) for plan in self._history.plans.values())

    def _last_weights(self) -> dict[str, float]:
        """The newest, not the best, or an edit that did not help would be tried again unchanged."""
        weights = self._plan.weights()
        for candidate in (one for it in self._history.iterations for one in it.proposed.candidates[::-1]):
            tried = candidate.dry_run.params if candidate.dry_run else {}
            weights = {name: tried.get(name, weight) for name, weight in weights.items()}
        return weights

    def _shortfalls(self) -> dict[str, float]:
        if not (verdict := self._history.parent and self._history.parent.verdict):
            return {}
        return {f.name: 1 - (f.score or 0) for f in verdict.findings if f.episodes_met != verdict.episodes}

    def _drafts(
        self,
        routes: list[Route],
        weights: dict[str, float],
        shortfalls: dict[str, float],
        corrected: str | None,
    ) -> list[Draft]:
        strengthened = self._plan.revised(weights, shortfalls)
        revised, shown = lean(self._history, strengthened)
        first, *others = (self._plan.source(revised, route) for route in routes)
        if not self._history.best:
            return [
                Draft(source, "initial", f"Composed from templates, with {route.words}.")
                for source, route in zip((first, *others), routes, strict=True)
            ]
        if corrected:
            return [Draft(first, "term", f"Corrected: {corrected}{shown}")]
        raised = ", ".join(f"{name} to {w:g}" for name, w in strengthened.items() if w != weights[name])
        why = (
            f"For {', '.join(shortfalls)}, raised {raised}."
            if raised
            else "The same weights, trained on." * (not shown)
        )
        return [Draft(first, "parameters", (why + shown).strip())] + [
            Draft(source, "restructure", f"Another route: {route.words}.")
            for source, route in zip(others, routes[1:], strict=True)
        ]

    def _exploring(self, draft: Draft, weights: dict[str, float], shortfalls: dict[str, float]) -> Draft:
        revised, _ = lean(self._history, self._plan.revised(weights, shortfalls))
        source = self._plan.source(revised, self._plan.route_of(draft.source), EXPLORING)
        why = "The same, with more exploration, since the last revision brought no gain."
        return Draft(source, "hyperparameters", why)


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
