"""A language model as the author of criteria and rewards."""

import ast
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import TYPE_CHECKING

from p2p.envs import readings
from p2p.envs.robot import Robot
from p2p.envs.words import describe
from p2p.judges.criteria import Criteria
from p2p.judges.verdict import NEAR_MISS
from p2p.llm.agents import history_text, lessons
from p2p.llm.agents.amender import Amender
from p2p.llm.agents.author import Draft, Evidence
from p2p.llm.agents.drafting import Drafting, Rewards
from p2p.llm.agents.history_text import episodes_text
from p2p.llm.agents.pictures import Pictures
from p2p.llm.agents.prompts import (
    CRITERIA_FROM_REFERENCE,
    REWARD_FROM_REFERENCE,
    ask,
    judge_manual,
    prompt,
    references,
    style_advice,
)
from p2p.llm.agents.skill_examples import criteria_examples, reward_examples
from p2p.llm.errors import ModelError, Rejected
from p2p.store.session import Session
from p2p.store.steering import Correction, Understanding
from p2p.training.presets import AUTHOR_BOUNDS, Preset, preset_for

if TYPE_CHECKING:
    from p2p.llm.client import ModelClient

MOST_REASKS, MOST_READS, MOST_DRAWINGS, MOST_LOOKS = 4, 3, 4, 3
MOST_REWARD_REASKS = 7
"""The pre-screen and failed plans may use up four, on files that are sound."""
PICTURES_REFUSED = "The model refused a request with pictures, so it writes iteration {} without them."
STALLED = (
    "The last iteration brought no clear gain, and more of the same will not either. Change the route in at "
    "least one candidate: add a sketch, redraw it or do without it; split the task into stages; add a "
    "curriculum; or change between direct and PD actions. Prefer what has not been tried."
)


class ModelAuthor:
    """An `Author`. The docstring of `read_iteration` is sent to the model."""

    def __init__(
        self,
        client: "ModelClient",
        session: Session,
        robot: Robot,
        notes: history_text.Notes,
        pictures: Pictures,
    ) -> None:
        self._notes, self._pictures = notes, pictures
        self._client, self._session, self._robot = client, session, robot
        self._is_vision_model = session.history.request.model == session.history.request.vision_model

    def criteria(self, check: Callable[[Criteria], None]) -> Criteria:
        return ask(
            self._client,
            self._session,
            "criteria",
            Criteria,
            check,
            instructions=prompt(
                "criteria.md", style=style_advice(self._session), manual=judge_manual(self._robot)
            ),
            prompt=[
                self._task(),
                *criteria_examples(self._session, self._robot),
                *references(self._session, self._client, CRITERIA_FROM_REFERENCE),
            ],
            tools=self._pictures.reference_tools,
            max_reasks=MOST_REASKS,
            max_tool_calls=MOST_LOOKS * len(self._pictures.reference_tools),
        )

    def amend(self, correction: Correction, evidence: Evidence) -> tuple[Criteria, Understanding]:
        return Amender(self._client, self._session, self._robot, evidence).amend(correction)

    def rewards(self, count: int, check: Callable[[Sequence[Draft]], None]) -> Sequence[Draft]:
        history = self._session.history
        # The vision model is by default the author, which may take no images.
        refused = PICTURES_REFUSED.format(len(history.iterations) + 1)
        sees = self._is_vision_model and refused not in history.notices
        drafting = Drafting(self._session, self._pictures, sees, count, check, self._near_success())
        try:
            return self._ask_for_rewards(drafting, count)
        except ModelError as error:
            if not (drafting.showed_pictures and error.kind in ("refused", "too_large")):
                raise
        self._session.notice(refused)
        return self.rewards(count, check)

    def _ask_for_rewards(self, drafting: Drafting, count: int) -> Sequence[Draft]:
        history = self._session.history
        reads, sketches = (
            MOST_READS * (len(history.iterations) > 1),
            not history.request.conditions.deployable,
        )
        use = REWARD_FROM_REFERENCE * sketches
        looks = self._pictures.reference_tools * drafting.sees
        calls = MOST_DRAWINGS * sketches + reads + MOST_LOOKS * len(looks)
        ask(
            self._client,
            self._session,
            # A draft that was made before the criteria changed must not be replayed.
            f"reward/{len(history.iterations) + 1}" + f"v{history.version}" * bool(history.new_criteria),
            Rewards,
            drafting.check,
            instructions=_reward_instructions(bool(history.iterations), sketches, bool(self._robot.objects)),
            prompt=[
                *(references(self._session, self._client, use) if self._is_vision_model else ()),
                "\n\n".join(self._situation()),
                *drafting.failure_of_parent(),
                f"Write {'1 candidate' if count == 1 else f'1 to {count} candidates'}. "
                + f"You may first make up to {calls} calls of the other functions." * bool(calls),
            ],
            tools=[*[drafting.draw_sketch] * sketches, *[self.read_iteration] * bool(reads), *looks],
            max_reasks=MOST_REWARD_REASKS,
            max_tool_calls=calls,
        )
        if drafting.lesson and history.iterations:
            lessons.note(self._session, drafting.lesson)
        return drafting.drafts

    def _near_success(self) -> bool:
        """Whether to insist on small edits. Not after an iteration with no gain, or with new criteria."""
        history = self._session.history
        verdict = history.parent and history.parent.verdict
        near = verdict and (verdict.ranked_share or verdict.score >= NEAR_MISS)
        return bool(near and not (history.stalled or history.new_criteria))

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
        history, robot = self._session.history, self._robot
        sections = [
            self._task(),
            f"Its PPO preset for direct actions: {_preset_text(preset_for(robot))}\n"
            f"For PD actions, where gamma discounts each of the policy's actions, some 30 a second: "
            f"{_preset_text(preset_for(robot, pd=True))}\n"
            f"Without EPISODE_SECONDS, episodes last {self._robot.episode_seconds:g} s.",
            f"# The criteria\n\n{history_text.criteria_text(history.criteria)}",
            f"# The budget\n\n{history_text.budget_text(history)}",
        ]
        if notes := "\n".join(f"- {lesson}" for lesson in lessons.recall(self._session)):
            sections.append(f"# Notes from earlier work on this robot\n\nThey may be wrong.\n{notes}")
        if not history.iterations:
            sections += reward_examples(self._session, robot)
        else:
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
            sections.append(STALLED)
        return sections


def _preset_text(preset: Preset) -> str:
    defaults = ", ".join(f"{name}={getattr(preset.ppo, name):g}" for name in AUTHOR_BOUNDS)
    return f"{defaults}. A round is {preset.rung_steps:,} steps."


def _reward_instructions(revising: bool, sketches: bool = True, objects: bool = False) -> str:
    templates = files("p2p.reward_templates")
    # Read, not imported: the controller has no need of torch.
    modules = (templates.joinpath(name) for name in ("terms.py", *["object_terms.py"] * objects))
    functions = [node for module in modules for node in ast.parse(module.read_text("utf-8")).body]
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
        sketch=templates.joinpath("sketch.md").read_text("utf-8").strip()
        if sketches
        else "Not for this robot.",
        fields="N is num_envs.\n" + readings.reference("s"),
        terms="\n".join(terms),
        bounds=", ".join(f"{name} {low:g} to {high:g}" for name, (low, high) in AUTHOR_BOUNDS.items()),
    )
