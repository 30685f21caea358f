"""A language model turns a person's correction into a change to the criteria."""

from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from p2p.envs.robot import Robot
from p2p.envs.words import describe
from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria, Criterion
from p2p.llm.agents.author import Evidence, Misunderstood
from p2p.llm.agents.history_text import episodes_text
from p2p.llm.agents.prompts import ask, criteria_json, judge_manual, markdown_sections, prompt, style_advice
from p2p.llm.errors import ModelError, Rejected
from p2p.store.session import Session
from p2p.store.steering import Correction, Understanding

if TYPE_CHECKING:
    from p2p.llm.client import ModelClient

MOST_MEASUREMENTS = 4


class Amendment(BaseModel):
    refusal: str | None = Field(None, max_length=600, description="Only if the correction cannot be used.")
    reading: str = Field(
        "", max_length=600, description="For the person: how you understood it, with the old and new figures."
    )
    criteria: Criteria | None = Field(None, description="All the criteria, as they are to be from now on.")
    enforced_by: list[str] = Field([], description="The names of those that enforce this correction.")
    overrides: list[int] = Field([], description="The numbers of the earlier corrections that it replaces.")
    already_met: bool = Field(
        False, description="True only if it asks for nothing that the policy does not do already."
    )


class Amender:
    """Holds one conversation about one correction. The docstring of `measure` is sent to the model."""

    def __init__(self, client: "ModelClient", session: Session, robot: Robot, evidence: Evidence) -> None:
        self._client, self._session, self._robot, self._evidence = client, session, robot, evidence
        self._history = session.history

    def amend(self, correction: Correction) -> tuple[Criteria, Understanding]:
        now = self._evidence.measure(self._history.criteria)
        try:
            answer = ask(
                self._client,
                self._session,
                f"correction/{correction.number}",
                Amendment,
                self._check,
                instructions=prompt(
                    "amender.md", style=style_advice(self._session), manual=judge_manual(self._robot)
                ),
                prompt=[self._situation(correction, now)],
                tools=[self.measure],
                max_tool_calls=MOST_MEASUREMENTS * (now is not None),
            )
        except ModelError as error:
            if error.kind not in ("blocked", "invalid"):
                raise
            raise Misunderstood(f"The model found no usable criteria for it. {error}") from error
        if answer.refusal or answer.criteria is None:
            raise Misunderstood(answer.refusal)
        return answer.criteria, Understanding(
            number=correction.number,
            reading=answer.reading,
            enforced_by={correction.number: answer.enforced_by},
            overrides=answer.overrides,
            measured=now.typical_values() if now else {},
        )

    def measure(self, criterion: Criterion, code: str = "") -> str:
        """Measure something on the recorded episodes of the policy that the person watched.

        Args:
            criterion: What to measure. Its bound does not matter, but it needs one.
            code: Python that defines its measure, if that is not in the library.
        """
        try:
            criteria = self._history.criteria.probing(criterion, code)
        except ValueError as error:
            raise Rejected(str(error)) from error
        return _measurements_text(self._evidence.measure(criteria))

    def _situation(self, correction: Correction, now: CodeReport | None) -> str:
        history = self._history
        earlier = [_correction_text(c, c.understanding) for c in history.corrections if c.understanding]
        sections = {
            "The wish": history.request.intent or history.criteria.reading,
            "The robot": describe(self._robot),
            "The criteria": criteria_json(history.criteria),
            "What the policy does now": _measurements_text(now),
            "Earlier corrections": "\n".join(earlier) or "None.",
            "The correction": correction.text,
        }
        if shown := episodes_text(history):
            sections = {"What the person showed, before the correction": shown} | sections
        return markdown_sections(sections)

    def _check(self, answer: Amendment) -> None:
        if answer.refusal:
            return
        if not (answer.criteria and answer.reading.strip()):
            raise Rejected("Give `reading` and `criteria`, or else `refusal`.")
        standing = {c.number: c for c in self._history.corrections if c.standing}
        if unknown := set(answer.overrides) - standing.keys():
            raise Rejected(f"No standing correction has the number {min(unknown)}.")
        required = {c.name for c in answer.criteria.criteria if c.required}
        kept = [name for c in standing.values() if c.number not in answer.overrides for name in c.criteria]
        before = {c.name for c in self._history.criteria.criteria if c.required}
        if missing := {*answer.enforced_by, *before.intersection(kept)} - required:
            raise Rejected(
                f"These enforce a correction, so they must be required: {', '.join(sorted(missing))}."
            )
        if not answer.enforced_by and required >= before:
            raise Rejected("Name in `enforced_by` the criteria that enforce the correction.")
        self._evidence.check(answer.criteria)
        report = self._evidence.measure(answer.criteria)
        own = [m for m in report.measured if m.name in answer.enforced_by] if report else []
        if (
            own
            and len(own) == len(answer.enforced_by)
            and all(m.holds for m in own)
            and not answer.already_met
        ):
            raise Rejected(
                f"The policy that the person corrected meets these already, so nothing would change.\n"
                f"{_measurements_text(report)}\nTighten them, or set `already_met`."
            )


def _correction_text(correction: Correction, understanding: Understanding) -> str:
    before = ", ".join(f"{name} {value:.3g}" for name, value in understanding.measured.items())
    state = f"Enforced by: {', '.join(correction.criteria)}" if correction.standing else "Since replaced"
    return (
        f'Number {correction.number}: "{correction.text}". {state}. The policy before it: {before or "none"}.'
    )


def _measurements_text(report: CodeReport | None) -> str:
    if report is None:
        return "Nothing has been trained yet."
    lines = []
    for measured in report.measured:
        values = [value for value in measured.values if value is not None]
        spread = (
            values
            and f"median {measured.typical:.3g} {measured.unit}, from {min(values):.3g} to {max(values):.3g}"
        )
        lines.append(f"- {measured.name}: {spread or 'never happened'}")
    return "\n".join(lines)
