"""The built-in author, as the loop sees it."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from p2p.envs.robot import Robot
from p2p.errors import InputError
from p2p.judges.claims import reading_of
from p2p.judges.criteria import STAGES_DONE, Criteria
from p2p.judges.verdict import NEAR_MISS
from p2p.llm.agents.author import Draft, Evidence, Misunderstood
from p2p.llm.errors import Rejected
from p2p.loop.takeover_weights import lean
from p2p.reward_templates.composer import Composition, adopt, compose
from p2p.reward_templates.goal import Goal, Refusal
from p2p.reward_templates.reader import Reading, correct, read
from p2p.reward_templates.reward_file import Route, route_of, routes, write_reward
from p2p.store.history import History
from p2p.store.steering import Correction, Understanding
from p2p.triage_agent.records import ProbeResult
from p2p.triage_agent.report import reward_fault

ATTEMPTS, SKETCH_ATTEMPTS = 5, 2
"""The pre-screen can send drafts back too, and that is no reason to give up on a sketch."""
EXPLORING = {"ent_coef": 0.01}


class BuiltinAuthor:
    def __init__(self, history: History, robot: Robot) -> None:
        self._history, self._robot = history, robot
        self._composition: Composition

    def criteria(self, check: Callable[[Criteria], None]) -> Criteria:
        criteria = Criteria(**read(self._history.request.intent, self._robot).composition.criteria())
        try:
            check(criteria)
        except Rejected as error:
            raise Refusal(
                f"The built-in criteria cannot tell this intent from an accident. {error}"
            ) from error
        return criteria

    def amend(self, correction: Correction, evidence: Evidence) -> tuple[Criteria, Understanding]:
        history, robot = self._history, self._robot
        goal, earlier = replay(history, robot)
        try:
            before = compose(goal, robot)
            now = evidence.measure(Criteria(**before.criteria(probes=True))) if goal.steps else None
            measured = now.typical_values() if now else {}
            reading = correct(goal, robot, correction.text, measured)
            _require_same_conditions(history, reading.composition)
            after = Criteria(**reading.composition.criteria())
            criteria = _merged(history.criteria, Criteria(**before.criteria()), after)
            evidence.check(criteria)
        except (Rejected, ValueError) as error:
            raise Misunderstood(error.reason if isinstance(error, Refusal) else str(error)) from error
        standing = {n: one for n, one in earlier.items() if history.corrections[n - 1].standing}
        kept = {
            n: one.enforcing(reading.composition)
            for n, one in (standing | {correction.number: reading}).items()
        }
        return criteria, Understanding(
            number=correction.number,
            reading=reading.text,
            enforced_by={n: found for n, found in kept.items() if found is not None},
            overrides=[number for number, found in kept.items() if found is None],
            measured=measured,
        )

    def rewards(self, count: int, check: Callable[[Sequence[Draft]], None]) -> Sequence[Draft]:
        history, changed = self._history, self._history.new_criteria
        if history.request.reward is not None:
            return self._persons_own(check)
        self._composition = composition = compose(replay(history, self._robot)[0], self._robot)
        corrected = changed.reason if changed and history.iterations else None
        weights = (
            composition.weights() if corrected and changed and changed.correction else self._last_weights()
        )
        shortfalls = {} if corrected else self._shortfalls()
        fault = None if corrected else reward_fault(history)
        if fault and fault.fix and fault.term in weights and fault.fix.factor is not None:
            weights[fault.term] *= fault.fix.factor
        failed_before = self._failed_plans()
        for attempts_left in reversed(range(ATTEMPTS)):
            failed = self._failed_plans()
            chosen = self._routes(failed - failed_before < SKETCH_ATTEMPTS)[:count]
            drafts = self._drafts(chosen, weights, shortfalls, corrected)
            if fault and attempts_left == ATTEMPTS - 1:
                drafts = [_as_triage_tried(fault), *drafts][:count]
            if history.stalled and len(drafts) < count and not corrected:
                drafts.append(self._exploring(drafts[0], weights, shortfalls))
            try:
                check(drafts)
            except Rejected:
                if not attempts_left:
                    raise
                if self._failed_plans() == failed:  # so the pre-screen wants more of the same
                    weights = composition.revised(weights, shortfalls)
            else:
                break
        return drafts

    def _persons_own(self, check: Callable[[Sequence[Draft]], None]) -> Sequence[Draft]:
        """The newest: as they began with it or last edited it, with only triage's fixes since."""
        history = self._history
        source = (
            history.iterations[-1].proposed.candidates[0].source
            if history.iterations
            else history.request.reward
        )
        fault = reward_fault(history)
        drafts = [
            _as_triage_tried(fault)
            if fault
            else Draft(source or "", "parameters", "Your reward, trained on.")
        ]
        check(drafts)
        return drafts

    def _routes(self, new_sketch: bool) -> list[Route]:
        """The best policy's route. Beside it, unless that is nearly there, the least tried of the others."""
        history, composition, parent = self._history, self._composition, self._history.parent
        tried = Counter(
            route_of(composition, trial.candidate.source or "") for trial in history.trials.values()
        )
        sketches = [route for route in routes(composition) if route.flight]
        others = [route for route in routes(composition) if not route.flight]
        if sketches and new_sketch:
            others.insert(
                0, sketches[(self._failed_plans() + sum(r in tried for r in sketches)) % len(sketches)]
            )
        if not (parent and parent.evaluation and parent.verdict):
            return others
        source = history.trial_of(parent.evaluation).candidate.source or ""
        # A correction may have changed the sketch.
        best = next(r for r in (route_of(composition, source), *others) if r and (new_sketch or not r.flight))
        if (parent.verdict.score >= NEAR_MISS or history.new_criteria) and not history.stalled:
            return [best]
        return [best, *sorted((route for route in others if route != best), key=lambda r: tried[r])[:1]]

    def _failed_plans(self) -> int:
        return sum(bool(plan.failure) for plan in self._history.plans.values())

    def _last_weights(self) -> dict[str, float]:
        """The newest, not the best, or an edit that did not help would be tried again unchanged."""
        weights = self._composition.weights()
        known = {*weights, *self._composition.spare_terms}
        for candidate in (one for it in self._history.iterations for one in it.proposed.candidates[::-1]):
            tried = candidate.dry_run.params if candidate.dry_run else {}
            weights |= {name: weight for name, weight in tried.items() if name in known}
        return weights

    def _shortfalls(self) -> dict[str, float]:
        if not (verdict := self._history.parent and self._history.parent.verdict):
            return {}
        return {f.name: 1 - (f.score or 0) for f in verdict.findings if f.episodes_met != verdict.episodes}

    def _drafts(
        self,
        chosen: list[Route],
        weights: dict[str, float],
        shortfalls: dict[str, float],
        corrected: str | None,
    ) -> list[Draft]:
        strengthened = self._composition.revised(weights, shortfalls)
        revised, shown = lean(self._history, strengthened)
        first, *others = (write_reward(self._composition, revised, route) for route in chosen)
        if not self._history.best:
            origin = "skills" if self._composition.goal.steps else "the criteria alone"
            return [
                Draft(source, "initial", f"Composed from {origin}, with {route.words}.")
                for source, route in zip((first, *others), chosen, strict=True)
            ]
        if corrected:
            return [Draft(first, "term", f"Corrected: {corrected}{shown}")]
        added = [name for name in strengthened if name not in weights]
        raised = ", ".join(
            f"{name} to {w:g}" for name, w in strengthened.items() if w != weights.get(name, w)
        )
        changes = " and ".join([f"raised {raised}"] * bool(raised) + [f"added {name}" for name in added])
        why = (
            f"For {', '.join(shortfalls)}, {changes}."
            if changes
            else "The same weights, trained on." * (not shown)
        )
        return [Draft(first, "term" if added else "parameters", (why + shown).strip())] + [
            Draft(source, "restructure", f"Another route: {route.words}.")
            for source, route in zip(others, chosen[1:], strict=True)
        ]

    def _exploring(self, draft: Draft, weights: dict[str, float], shortfalls: dict[str, float]) -> Draft:
        revised, _ = lean(self._history, self._composition.revised(weights, shortfalls))
        source = write_reward(
            self._composition, revised, route_of(self._composition, draft.source), EXPLORING
        )
        why = "The same, with more exploration, since the last revision brought no gain."
        return Draft(source, "hyperparameters", why)


def _as_triage_tried(fault: ProbeResult) -> Draft:
    assert fault.fix and fault.fix.reward
    return Draft(fault.fix.reward, "term", f"As triage found: {fault.fix.text}")


def replay(history: History, robot: Robot) -> tuple[Goal, dict[int, Reading]]:
    """The goal after the intent, its corrections and the edits by hand; and each correction's reading.

    The criteria in force have the last word, so a stored session goes on even if its words now read
    otherwise.
    """
    goal, readings = Goal(), {}
    with suppress(Refusal):
        goal = read(history.request.intent, robot).goal
    for frozen in history.versions:
        if understood := frozen.correction:
            with suppress(Refusal):
                text = history.corrections[understood.number - 1].text
                readings[understood.number] = correct(goal, robot, text, understood.measured)
                goal = readings[understood.number].goal
        tests = [c.model_dump() for c in frozen.criteria.measured if c.measure != STAGES_DONE]
        goal = adopt(goal, robot, tests, bool(frozen.criteria.stages))
    return goal, readings


def check_correction(history: History, robot: Robot, text: str) -> None:
    """Refuses words that it cannot read before they are stored, so that no race is cut short for them."""
    if history.request.reward is not None:
        raise InputError("The built-in author does not rewrite your own reward. Change it with `p2p edit`.")
    goal = replay(history, robot)[0]
    for waiting in (correction for correction in history.corrections if correction.waiting):
        with suppress(Refusal):
            goal = correct(goal, robot, waiting.text, {}).goal
    try:
        _require_same_conditions(history, correct(goal, robot, text, {}).composition)
    except Refusal as error:
        raise InputError(str(error)) from error


def _require_same_conditions(history: History, composition: Composition) -> None:
    if composition.conditions(history.request.conditions) != history.request.conditions:
        raise Refusal(
            "Commands, pushes and terrain are fixed when a session begins. Start a new one with them."
        )


def _merged(current: Criteria, before: Criteria, after: Criteria) -> Criteria:
    """Applies the change from `before` to `after` to `current`, which the person may have edited."""
    criteria = current.with_changes(before, after)
    if criteria.criteria == after.criteria:
        return criteria.model_copy(update={"reading": after.reading})
    return criteria.model_copy(update={"reading": reading_of(criteria.criteria)})
