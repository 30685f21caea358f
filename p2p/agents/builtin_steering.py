"""The built-in author's reading of corrections."""

from p2p.agents.author import Evidence, Misunderstood
from p2p.envs.robot import Robot
from p2p.errors import InputError
from p2p.judges.claims import reading_of
from p2p.judges.criteria import Criteria
from p2p.models.errors import Rejected
from p2p.reward_templates import corrections
from p2p.reward_templates.composer import Plan
from p2p.reward_templates.intent import Refusal
from p2p.store.history import History
from p2p.store.steering import Correction, Understanding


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
) -> tuple[Plan, list[corrections.Understanding]]:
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
