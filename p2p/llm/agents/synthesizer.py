"""A model looks into a disagreement between the judges. It explains and may repair criteria, never scores."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field

from p2p.envs.robot import Robot
from p2p.envs.words import describe
from p2p.judges.claims import restated
from p2p.judges.criteria import Criteria, Criterion
from p2p.judges.measures import LIBRARY
from p2p.judges.verdict import Verdict
from p2p.llm.agents import history_text
from p2p.llm.agents.history_text import verdicts_text
from p2p.llm.agents.prompts import ask, criteria_json, judge_manual, markdown_sections, prompt
from p2p.llm.agents.video_judge import VideoJudgeRunner
from p2p.llm.errors import Rejected
from p2p.store.events import Diagnosed
from p2p.store.history import Evaluation, History
from p2p.store.session import Session
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed

if TYPE_CHECKING:
    from p2p.llm.client import ModelClient

MOST_TOOL_CALLS, MOST_SECOND_LOOKS, MOST_VERSIONS = 5, 2, 3


class Explanation(BaseModel):
    finding: Literal["video_judge_wrong", "code_judge_wrong", "neither", "unclear"]
    diagnosis: str = Field(max_length=3000)
    repaired: Criteria | None = None


class Synthesizer:
    """Holds one conversation about one evaluation. The docstrings of its tools are sent to the model.

    `check_criteria` raises `Rejected` for criteria that cannot be used.
    """

    def __init__(
        self,
        session: Session,
        jobs: JobClient,
        video_judge: VideoJudgeRunner,
        evaluation: Evaluation,
        check_criteria: Callable[[Criteria], None],
    ) -> None:
        self._session, self._jobs, self._evaluation = session, jobs, evaluation
        self._video_judge, self._check_criteria = video_judge, check_criteria
        self._evidence: list[str] = []
        self._measurements = self._second_looks = 0

    def investigate(self, client: "ModelClient", robot: Robot, verdict: Verdict) -> Diagnosed:
        history, evaluation = self._session.history, self._evaluation
        seen = evaluation.watched[-1].report
        sections = {
            "The wish": history.wish or history.criteria.reading,
            "The robot": describe(robot),
            "The criteria": criteria_json(history.criteria),
            "The reports": history_text.verdict_text(verdict),
            f"What the video judge saw in episode {evaluation.report.typical_episode}": seen
            and seen.description,
            "The disagreement": "\n".join(verdict.disagreements),
        }
        if verdicts := verdicts_text(history):
            sections["The person's verdicts on single episodes"] = verdicts
        answer = ask(
            client,
            self._session,
            f"synthesizer/{evaluation.id}/{history.version}",
            Explanation,
            self._check,
            instructions=prompt(
                "synthesizer.md", calls=MOST_TOOL_CALLS, manual=judge_manual(self._jobs.env.describe())
            ),
            prompt=[markdown_sections(sections)],
            tools=[self.measure, self.ask_video_judge],
            max_tool_calls=MOST_TOOL_CALLS,
        )
        return Diagnosed(
            evaluation=evaluation.id, version=history.version, evidence=self._evidence, **dict(answer)
        )

    def measure(self, what: str, code: str, stage: str = "") -> str:
        """Run a new measure on every recorded episode of this policy.

        Args:
            what: What it measures, and in which unit.
            code: Python that defines `measure(ep)`, which returns one number or None.
            stage: A stage of the criteria to measure within, or empty for the whole episode.
        """
        probe = Criterion(
            name="probe", sentence="A probe.", measure="measure", stage=stage or None, at_least=0
        )
        try:
            criteria = self._session.history.criteria.probing(probe, code)
            result = self._jobs.judge(criteria, self._session.trajectory(self._evaluation.id)).measured[0]
        except (JobFailed, ValueError) as error:
            raise Rejected(str(error)) from error
        shown = ["None" if value is None else f"{value:.3g}" for value in result.values]
        text = (
            f"{shown[self._evaluation.report.typical_episode]} in the episode watched. All: {' '.join(shown)}"
        )
        self._measurements += 1
        self._evidence.append(f"Measured {what}: {text}\n```python\n{code}\n```")
        return text

    def ask_video_judge(self, question: str) -> str:
        """Have the video judge watch the episode again, with attention on one thing.

        Args:
            question: A neutral question: what to look at, and when.
        """
        if self._second_looks == MOST_SECOND_LOOKS or not question.strip():
            raise Rejected(f"The video judge takes a question, {MOST_SECOND_LOOKS} times at most.")
        self._second_looks += 1
        watched = self._video_judge.watch(self._evaluation, question)
        text = watched.report.model_dump_json() if watched.report else f"It did not run: {watched.error}"
        self._evidence.append(f"Asked the video judge: {question}\n{text}")
        return text

    def _check(self, answer: Explanation) -> None:
        history = self._session.history
        if answer.repaired is None:
            return
        if answer.finding != "code_judge_wrong" or not self._measurements:
            raise Rejected(
                "A repair needs the finding code_judge_wrong, and a measurement of yours that shows it."
            )
        if sum(not frozen.by_person for frozen in history.versions) >= MOST_VERSIONS:
            raise Rejected(
                "The criteria have been repaired as often as is allowed. Answer without `repaired`."
            )
        if history.criteria.stages and answer.repaired.stages != history.criteria.stages:
            raise Rejected("Keep `stages` as they are: they state what was asked. Add a criterion instead.")
        old, new = (
            {(c.name, c.sentence, bool(c.measure)) for c in criteria.criteria if c.required}
            for criteria in (history.criteria, answer.repaired)
        )
        if lost := sorted(name for name, *_ in old - new):
            raise Rejected(
                f"These must stay required and measured, with their sentences as they are: {', '.join(lost)}."
            )
        if (answer.repaired.seconds, answer.repaired.idle_passes) != (
            history.criteria.seconds,
            history.criteria.idle_passes,
        ):
            raise Rejected(
                "Keep `seconds` and `idle_passes` as they are, so that stored episodes can be scored again."
            )
        self._check_criteria(answer.repaired)
        if loosened := _loosened(history, answer.repaired):
            raise Rejected(
                f"Keep {', '.join(loosened)}: the person set the test, or its sentence states the bounds."
            )
        try:
            self._jobs.judge(answer.repaired, self._session.trajectory(self._evaluation.id))
        except JobFailed as error:
            raise Rejected(str(error)) from error


def _loosened(history: History, repaired: Criteria) -> list[str]:
    """The criteria in which a repair would change what was asked, and not just how it is measured."""
    set_by_person, before = set(), []
    for frozen in history.versions:
        if frozen.by_person or (frozen.version == 1 and history.request.criteria):
            set_by_person |= {c.name for c in frozen.criteria.criteria if c not in before}
        before = frozen.criteria.criteria
    same_code, new = repaired.code == history.criteria.code, {c.name: c for c in repaired.criteria}
    changed = [
        c.name
        for c in history.criteria.measured
        if c.name in set_by_person
        and not (c.name in new and new[c.name].implies(c) and (same_code or c.measure in LIBRARY))
    ]
    return changed + [
        c.name for c in restated(repaired).criteria if c != new[c.name] and c.name not in changed
    ]
