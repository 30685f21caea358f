"""A language model as the author of criteria and rewards."""

import ast
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from p2p.envs import readings
from p2p.envs.robot import Robot, describe
from p2p.judges.criteria import Criteria
from p2p.llm.agents import history_text, lessons
from p2p.llm.agents.amender import Amender
from p2p.llm.agents.author import Draft, Evidence
from p2p.llm.agents.history_text import episodes_text
from p2p.llm.agents.prompts import ask, judge_manual, prompt, references, style_advice
from p2p.llm.errors import Rejected
from p2p.store.events import Edit
from p2p.store.session import Session
from p2p.store.steering import Correction, Understanding
from p2p.training.presets import AUTHOR_BOUNDS, preset_for

if TYPE_CHECKING:
    from p2p.llm.client import ModelClient

MOST_REASKS, MOST_READS = 4, 3
NEAR_SUCCESS = 0.85


class RewardFile(BaseModel):
    edit: Edit = Field(description="How it differs from the best reward so far; initial if there is none.")
    rationale: str = Field(max_length=1500, description="The idea, in a sentence or two.")
    source: str = Field(max_length=50_000, description="The complete Python file, with no code fence.")


class Rewards(BaseModel):
    analysis: str = Field(
        max_length=4000, description="What the robot must learn, or what it does now and why."
    )
    candidates: list[RewardFile] = Field(min_length=1)
    lesson: str | None = Field(
        None,
        max_length=300,
        description="Only if the results shown prove something about this robot that other wishes could use.",
    )


class ModelAuthor:
    """An `Author`. The docstring of `read_iteration` is sent to the model."""

    def __init__(
        self, client: "ModelClient", session: Session, robot: Robot, notes: history_text.Notes
    ) -> None:
        self._notes = notes
        self._client, self._session, self._robot = client, session, robot
        self._is_vision_model = session.history.request.model == session.history.request.vision_model

    def criteria(self, check: Callable[[Criteria], None]) -> Criteria:
        return ask(
            self._client,
            self._session,
            "criteria",
            Criteria,
            check,
            instructions=prompt("criteria.md", style=style_advice(self._session), manual=judge_manual()),
            prompt=[self._task(), *references(self._session, self._client)],
            max_reasks=MOST_REASKS,
        )

    def amend(self, correction: Correction, evidence: Evidence) -> tuple[Criteria, Understanding]:
        return Amender(self._client, self._session, self._robot, evidence).amend(correction)

    def rewards(self, count: int, check: Callable[[Sequence[Draft]], None]) -> Sequence[Draft]:
        history = self._session.history

        def drafts(answer: Rewards) -> list[Draft]:
            return [Draft(file.source, file.edit, file.rationale) for file in answer.candidates[:count]]

        def check_answer(answer: Rewards) -> None:
            if self._near_success() and all(draft.edit == "restructure" for draft in drafts(answer)):
                raise Rejected(
                    "The best result is a near-success. Make the first candidate a small edit of it."
                )
            check(drafts(answer))

        answer = ask(
            self._client,
            self._session,
            # A draft that was made before the criteria changed must not be replayed.
            f"reward/{len(history.iterations) + 1}" + f"v{history.version}" * bool(history.new_criteria),
            Rewards,
            check_answer,
            instructions=_reward_instructions(revising=bool(history.iterations)),
            prompt=[
                *(references(self._session, self._client) if self._is_vision_model else ()),
                "\n\n".join([*self._situation(), f"Write {count} candidate{'s' * (count > 1)}."]),
            ],
            tools=[self.read_iteration],
            max_reasks=MOST_REASKS,
            max_tool_calls=MOST_READS * (len(history.iterations) > 1),
        )
        if answer.lesson and history.iterations:
            lessons.note(self._session, answer.lesson)
        return drafts(answer)

    def _near_success(self) -> bool:
        """Whether to insist on small edits. Not after an iteration with no gain, or with new criteria."""
        history = self._session.history
        verdict = history.parent and history.parent.verdict
        return bool(
            verdict and verdict.score >= NEAR_SUCCESS and not (history.stalled or history.new_criteria)
        )

    def read_iteration(self, number: int) -> str:
        """Read an earlier iteration in full: its reward, verdict and training figures.

        Args:
            number: From 1.
        """
        history = self._session.history
        if not 1 <= number <= len(history.iterations):
            raise Rejected(f"The iterations so far are 1 to {len(history.iterations)}.")
        return history_text.iteration_text(history, history.iterations[number - 1])

    def _task(self) -> str:
        wish = self._session.history.wish or "(no words: do what the reference shows)"
        return f"# The wish\n\n{wish}\n\n# The robot\n\n{describe(self._robot)}"

    def _situation(self) -> list[str]:
        history, preset = self._session.history, preset_for(self._robot)
        defaults = ", ".join(f"{name}={getattr(preset.ppo, name):g}" for name in AUTHOR_BOUNDS)
        sections = [
            self._task(),
            f"Its PPO preset: {defaults}. A round is {preset.rung_steps:,} steps. "
            f"Without EPISODE_SECONDS, episodes last {self._robot.episode_seconds:g} s.",
            f"# The criteria\n\n{history_text.criteria_text(history.criteria)}",
        ]
        if notes := "\n".join(f"- {lesson}" for lesson in lessons.recall(self._session)):
            sections.append(f"# Notes from earlier work on this robot\n\nThey may be wrong.\n{notes}")
        if history.iterations:
            lineage = history_text.lineage(history, self._notes)
            sections.append(f"# So far\n\nA trial has a score for each round.\n{lineage}")
            shown = history.iterations[history.parent.iteration - 1 if history.parent else -1]
            title = (
                "The last"
                if not history.parent
                else "The best"
                if shown.decided is history.best
                else "The start"
            )
            sections.append(
                f"# {title}: iteration {shown.number}\n\n{history_text.iteration_text(history, shown)}"
            )
        if shown_by_hand := episodes_text(history):
            sections.append(prompt("saved_episodes.md", episodes=shown_by_hand).strip())
        if history.new_criteria and history.iterations:
            sections.append(
                f"The person has just changed the criteria: {history.new_criteria.reason}\n"
                "The verdicts above are by the new ones, so a low score need not mean a bad edit. Training "
                "goes on from the policy shown, which is the one they corrected. Change its reward to match."
            )
        elif self._near_success():
            sections.append("This is a near-success: keep the edits small.")
        elif history.stalled:
            sections.append("The last iteration brought no clear gain, so consider restructuring.")
        return sections


def _reward_instructions(revising: bool) -> str:
    templates = files("p2p.reward_templates")
    # Read, not imported: the controller has no need of torch.
    functions = ast.parse(templates.joinpath("terms.py").read_text("utf-8")).body
    terms = []
    for node in functions:
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            for argument in node.args.args:
                argument.annotation = None
            terms.append(
                f"{node.name}({ast.unparse(node.args)}): {' '.join((ast.get_docstring(node) or '').split())}"
            )
    return prompt(
        "reward.md",
        revising=prompt("reward_revision.md") if revising else "",
        contract=templates.joinpath("contract.md").read_text("utf-8").strip(),
        sketch=templates.joinpath("sketch.md").read_text("utf-8").strip(),
        fields="N is num_envs.\n" + readings.reference("s"),
        terms="\n".join(terms),
        bounds=", ".join(f"{name} {low:g} to {high:g}" for name, (low, high) in AUTHOR_BOUNDS.items()),
    )
