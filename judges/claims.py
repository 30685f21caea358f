"""Keeps the sentences of criteria, and their reading, true to what is tested."""

import inspect
import math
import re
from collections.abc import Iterator, Sequence

from p2p.judges.criteria import STAGES_DONE, Criteria, Criterion, Stage, sentence_for
from p2p.judges.measures import LIBRARY

NUMBER = r"(?<![\w.])\d+(?:\.\d+)?"
QUANTITY = re.compile(
    rf"({NUMBER})(?=(?:(?: to | and |[-\u2013]){NUMBER})?[ -]?(%|°|deg|cm|mm|turn|s\b|second)?)"
)
# From the unit that is written to those that measures use: shares, metres, radians, turns and degrees.
UNIT_FACTORS = {"%": [0.01], "cm": [0.01], "mm": [0.001], "turn": [360.0]}
UNIT_FACTORS["°"] = UNIT_FACTORS["deg"] = [math.pi / 180, 1 / 360]
ROUNDING = 0.1
"""The most, as a share, by which a whole number may have been rounded."""
TARGET_MARGIN = 0.35
"""A figure between two bounds is a fair target if both are within this share of it."""


def restated(criteria: Criteria, by_person: bool = False, edited: Criteria | None = None) -> Criteria:
    """Return the criteria, with each sentence that misstates its test replaced by `sentence_for` that test.

    Args:
        by_person: A person wrote them. Only then is a `reading` that no longer fits replaced too.
        edited: The criteria that the person edited to make these.
    """
    before = {c.name: c for c in edited.criteria} if edited else {}

    def is_true(criterion: Criterion) -> bool:
        if criterion.measure == STAGES_DONE:
            return True
        old = before.get(criterion.name)
        if old and old.sentence == criterion.sentence and not criterion.implies(old):
            return False
        return _agrees(criterion.sentence, [criterion], criteria)

    listed = [
        c if not c.measure or is_true(c) else c.model_copy(update={"sentence": sentence_for(c)})
        for c in criteria.criteria
    ]
    result = criteria.model_copy(update={"criteria": listed})
    cut = (
        edited
        and edited.reading == criteria.reading
        and (_required(edited) - _required(criteria) or edited.stages != criteria.stages)
    )
    outdated = result != criteria and QUANTITY.search(criteria.reading)
    if by_person and (cut or outdated or not _agrees(criteria.reading, listed, criteria)):
        return result.model_copy(update={"reading": reading_of(listed)})
    return result


def reading_of(criteria: Sequence[Criterion]) -> str:
    return " ".join(criterion.sentence for criterion in criteria if criterion.required)[:2000]


def _required(criteria: Criteria) -> set[str]:
    return {criterion.name for criterion in criteria.criteria if criterion.required}


def _agrees(text: str, tests: Sequence[Criterion], criteria: Criteria) -> bool:
    """Whether every figure in the text is one that the tests use, or a target midway between two bounds."""
    bounds = [abs(bound) for c in tests for bound in (c.at_least, c.at_most) if bound is not None]
    others = [value for c in tests for value in _other_numbers(c, criteria.code)]
    others += [value for stage in criteria.stages for value in _stage_numbers(stage, criteria.code)]
    times = [value for c in tests for value in _times(c, criteria.seconds)]
    if len(tests) > 1:  # a reading gives the length of a last step too
        ends = [c.end for c in tests if c.end and not c.stage] + [
            sum(s.seconds or 0 for s in criteria.stages)
        ]
        times += [criteria.seconds - end for end in ends if end > 0]
    targets, quotes_a_bound = [], False
    for digits, unit in QUANTITY.findall(text):
        value, half_a_digit = float(digits), 0.5 * 10 ** -len(digits.partition(".")[2])
        slack = (half_a_digit if "." in digits else min(half_a_digit, ROUNDING * value)) + 1e-9
        forms = [(value * factor, slack * factor) for factor in (1.0, *UNIT_FACTORS.get(unit, ()))]
        if _among(forms, bounds):
            quotes_a_bound = True
        elif not _among(forms, others + times if unit in ("s", "second") else others):
            targets.append([form for form, _ in forms])
    # "0.85 to 1.15" must not pass as a target of 1.15 once its upper bound has moved.
    if len(tests) == 1 and (len(targets) > 1 or (targets and quotes_a_bound)):
        return False
    return all(any(_aims_at(c, form) for c in tests for form in forms) for forms in targets)


def _among(forms: Sequence[tuple[float, float]], values: Sequence[float]) -> bool:
    return any(abs(value - form) <= slack for form, slack in forms for value in values)


def _aims_at(criterion: Criterion, target: float) -> bool:
    if criterion.at_least is None or criterion.at_most is None:
        return False
    low, high = sorted((abs(criterion.at_least), abs(criterion.at_most)))
    return (1 - TARGET_MARGIN) * target <= low <= target <= high <= (1 + TARGET_MARGIN) * target


def _other_numbers(criterion: Criterion, code: str) -> Iterator[float]:
    """The other numbers that its measure works with: arguments, their defaults, and a tolerance."""
    known = LIBRARY.get(criterion.measure or "")
    parameters = inspect.signature(known.function).parameters.values() if known else ()
    arguments = {p.name: p.default for p in parameters if p.default is not p.empty} | criterion.args
    yield from map(float, re.findall(NUMBER, f"{arguments} {'' if known else code}"))
    if criterion.at_least is not None and criterion.at_most is not None:
        yield (criterion.at_most - criterion.at_least) / 2


def _stage_numbers(stage: Stage, code: str) -> list[float]:
    numbers = [stage.seconds, stage.repeat]
    if until := stage.until:
        numbers += [until.at_least, until.at_most, until.hold, until.after or None]
        numbers += _other_numbers(until.test(stage.name), code)
    return [abs(number) for number in numbers if number is not None]


def _times(criterion: Criterion, seconds: float) -> tuple[float, ...]:
    start, end = criterion.window(seconds)
    return start, end, end - start, seconds - start, seconds
