"""One iteration's exchange with a model over its rewards: what it answers, and what goes back to it."""

from collections.abc import Callable, Sequence

from pydantic import BaseModel, Field

from p2p.llm.agents.author import Draft, digest_of
from p2p.llm.agents.pictures import Drawing, Pictures
from p2p.llm.content import Content, Image
from p2p.llm.errors import Rejected, Review
from p2p.store.events import Edit, Planned
from p2p.store.session import Session
from p2p.workers.errors import JobFailed

KEEPING = 'Give a candidate that needs no change as {"keep": N}, with its number in your last answer.'
CONFIRM = (
    "Nothing has been planned or trained yet. Does each sketch show the wish? Any problems listed are "
    "estimates, and the planner mends small ones. Answer again, with a word of analysis, and the complete "
    f"file for any candidate that you change. {KEEPING}"
)
ANY_REWARD = "\n\ndef reward(s, p, mem):\n    return {}\n"


class RewardFile(BaseModel):
    edit: Edit = Field(description="How it differs from the best reward so far; initial if there is none.")
    rationale: str = Field(max_length=1500, description="The idea, in a sentence or two.")
    source: str = Field(max_length=50_000, description="The complete Python file, with no code fence.")


class Kept(BaseModel):
    keep: int = Field(
        description="The number, from 1, of a candidate in your last answer that stays as it is."
    )


class Rewards(BaseModel):
    analysis: str = Field(
        max_length=4000, description="What the robot must learn, or what it does now and why."
    )
    candidates: list[RewardFile | Kept] = Field(min_length=1)
    lesson: str | None = Field(
        None,
        max_length=300,
        description="Only if the results shown prove something about this robot that other wishes could use.",
    )


class Drafting:
    """A replay builds this state up again. The docstring of `draw_sketch` is sent to the model.

    Args:
        sees: Whether the model is shown pictures.
        vet: The loop's check, which dry-runs, pre-screens and plans the drafts.
    """

    def __init__(
        self,
        session: Session,
        pictures: Pictures,
        sees: bool,
        count: int,
        vet: Callable[[Sequence[Draft]], None],
        small_edit: bool,
    ) -> None:
        self._history, self._pictures, self.sees = session.history, pictures, sees
        self._count, self._vet, self._small_edit = count, vet, small_edit
        self._reviews_left = 2 if self._history.request.vision_model else 1
        self._seen: set[str] = set()
        self.drafts: list[Draft] = []
        self.lesson: str | None = None
        self.showed_pictures = False

    def check(self, answer: Rewards) -> None:
        self.drafts = [self._draft(candidate) for candidate in answer.candidates[: self._count]]
        self.lesson = answer.lesson or self.lesson
        if self._small_edit and all(draft.edit == "restructure" for draft in self.drafts):
            raise Rejected("The best result is a near-success. Make the first candidate a small edit of it.")
        if self._reviews_left and not self._out_of_date and (shown := self._new_sketches()):
            self._reviews_left -= 1
            raise Review(CONFIRM, self._showing(shown))
        try:
            self._vet(self.drafts)
        except Rejected as rejection:
            failed, frames = self._failed_plans(str(rejection)), []
            if failed and self._out_of_date:
                return  # a correction came during the planning, so the loop discards these drafts
            for number, plan in failed.items() if self.sees else ():
                frames += self._pictures.failed_plan(plan, f"The plan of candidate {number}")
            raise Rejected(f"{rejection}\n{KEEPING}", self._showing(frames)) from rejection

    def draw_sketch(self, code: str) -> list[Content]:
        """Try a pose or a whole sketch on the robot, and see what is wrong with it. It trains nothing.

        Args:
            code: Python that defines SKETCH, as a reward file would. It needs no reward.
        """
        try:
            drawing = self._pictures.draw(code + ANY_REWARD)
        except JobFailed as error:
            if error.kind != "code":
                raise
            raise Rejected(str(error)) from error
        self._seen.add(drawing.motion)
        found = "" if drawing.sketch.problems else " The checks of limits, reach and balance find nothing."
        remarks = self._showing(self._pictures.remarks(drawing, self.sees))
        return [f"The sketch lasts {drawing.sketch.seconds:.3g} s.{found}\n{drawing.places}", *remarks]

    def failure_of_parent(self) -> list[Content]:
        parent = self._history.parent
        if not (self.sees and parent and parent.evaluation):
            return []
        return self._showing(self._pictures.failed_episode(self._history.evaluations[parent.evaluation]))

    @property
    def _out_of_date(self) -> bool:
        return any(correction.waiting for correction in self._history.corrections)

    def _draft(self, candidate: RewardFile | Kept) -> Draft:
        if isinstance(candidate, RewardFile):
            return Draft(candidate.source, candidate.edit, candidate.rationale)
        if not 1 <= candidate.keep <= len(self.drafts):
            raise Rejected(f"You have sent no candidate {candidate.keep} to keep. Send its complete file.")
        return self.drafts[candidate.keep - 1]

    def _new_sketches(self) -> list[Content]:
        """The remarks on those that the model has not met, here or in the reward that it revises."""
        content: list[Content] = []
        for number, draft in enumerate(self.drafts, 1):
            drawing = self._drawing(draft.source)
            if drawing and drawing.motion not in self._seen and drawing.motion != self._parents_motion():
                self._seen.add(drawing.motion)
                if remarks := self._pictures.remarks(drawing, self.sees):
                    content += [f"The sketch of candidate {number}:", *remarks]
        return content

    def _parents_motion(self) -> str | None:
        parent = self._history.parent
        source = parent and parent.evaluation and self._history.trial_of(parent.evaluation).candidate.source
        return drawing.motion if source and (drawing := self._drawing(source)) else None

    def _drawing(self, source: str) -> Drawing | None:
        """None for a faulty file too, which the loop's check reports."""
        try:
            return self._pictures.draw(source) if "SKETCH" in source else None
        except JobFailed:
            return None

    def _failed_plans(self, objection: str) -> dict[int, Planned]:
        """Those that the objection is about, by the candidate's number."""
        newest = {plan.digest: plan for plan in self._history.plans.values()}
        plans = {number: newest.get(digest_of(draft.source)) for number, draft in enumerate(self.drafts, 1)}
        return {n: plan for n, plan in plans.items() if plan and plan.failure and plan.failure in objection}

    def _showing(self, content: list[Content]) -> list[Content]:
        self.showed_pictures |= any(isinstance(item, Image) for item in content)
        return content
