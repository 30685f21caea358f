"""Everything that can happen in a session. The log of these is the only record."""

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, field_validator

from p2p.envs.robot import Robot
from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria
from p2p.judges.hacks import Flag
from p2p.judges.verdict import NEAR_MISS, Verdict
from p2p.judges.video_judge import VideoReport
from p2p.store.calls import ModelCall
from p2p.store.episodes import EpisodeEvent
from p2p.store.request import Budget, NodeNames, Request
from p2p.store.steering import DirectionEvent, Understanding
from p2p.store.steering import Requested as Requested
from p2p.training.presets import PPOSettings, Preset, preset_for
from p2p.training.results import DryRun, FaultKind, Fix, PlanResult, Reached, Update

Status = Literal["running", "paused", "interrupted", "passed", "not_passed", "trained", "failed", "cancelled"]
Edit = Literal["initial", "parameters", "term", "restructure", "hyperparameters"]
Route = Literal["reward", "plan", "sketch"]
"""What a trial learns from: the reward alone, or also its candidate's plan, or its sketch as drawn."""
LEAST_PLAN_SCORE = 0.5


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Started(Record):
    kind: Literal["started"] = "started"
    request: Request
    versions: dict[str, str]


class Placement(Record):
    nodes: NodeNames | None = None
    cluster: str | None = None


class Stopped(Record):
    kind: Literal["stopped"] = "stopped"
    status: Status
    reason: str = ""


class Resumed(Record):
    kind: Literal["resumed"] = "resumed"
    budget: Budget
    placement: Placement | None = None
    """If given, it replaces the request's."""
    vision_model: str | None = None
    """Likewise. `none` leaves the session without one."""
    status_before: Stopped | None = None
    """If given, the controller serves only the request that follows, and this is how the session stood."""
    versions: dict[str, str]

    def changes(self) -> dict[str, object]:
        """To the request."""
        changes: dict[str, object] = {"budget": self.budget, **dict(self.placement or ())}
        if self.vision_model:
            changes["vision_model"] = None if self.vision_model == "none" else self.vision_model
        return changes


class Forked(Record):
    """The events before this one are copies of another session's."""

    kind: Literal["forked"] = "forked"
    session: str
    iteration: int


class Exhausted(Record):
    """The budget allows no new work, until the session is resumed."""

    kind: Literal["exhausted"] = "exhausted"
    reason: str


class Activity(Record):
    kind: Literal["stage"] = "stage"
    text: str


class Notice(Record):
    kind: Literal["notice"] = "notice"
    text: str


class ModelCalled(Record):
    kind: Literal["model_called"] = "model_called"
    call: ModelCall


class CriteriaFrozen(Record):
    kind: Literal["criteria_frozen"] = "criteria_frozen"
    version: int
    criteria: Criteria
    reason: str = ""
    by_person: bool = False
    """Edited by hand, or changed by `correction`."""
    correction: Understanding | None = None
    iteration: int | None = None
    """The one whose policy the person had before them. Training goes on from it."""
    unedited: Criteria | None = None
    """What `correction` alone would have made, if an edit by hand came while it waited and goes over it."""

    @property
    def by_hand(self) -> bool:
        return self.by_person and self.correction is None


class CorrectionRefused(Record):
    kind: Literal["correction_refused"] = "correction_refused"
    number: int
    reason: str


class EditRefused(Record):
    kind: Literal["edit_refused"] = "edit_refused"
    reason: str


class Planned(Record):
    """A reward file's motion, in the folder `plans/{id}`. It is no policy, so it is never a pass."""

    kind: Literal["planned"] = "planned"
    id: str
    iteration: int
    """The one that it was made for."""
    digest: str
    """Of the reward file."""
    seed: int
    sketched: bool
    searched: bool
    """False: it is the sketch as drawn, which the physics may not allow."""
    made: PlanResult
    report: CodeReport | None = None
    """By the criteria whose windows it reaches."""
    video: str | None = None
    clip_video: str | None = None
    """Of the person's clip, as the sketch plays it. Without a search, that is `video` too."""

    @property
    def failure(self) -> str:
        """Why its author should try again, with the time. Empty if it is good."""
        if self.made.failed_at is not None:
            return f"At {self.made.failed_at:.2f} s, {self.made.cause}."
        if self.report and self.report.score < NEAR_MISS:
            return f"It scores only {self.report.score:.2f} by the criteria."
        return ""

    @property
    def usable(self) -> bool:
        """One that only falls short is still a better guide than the sketch."""
        far_off = self.report and self.report.score < LEAST_PLAN_SCORE
        return self.searched and self.made.failed_at is None and not far_off


class Candidate(Record):
    """A reward that passed its dry run."""

    source: str | None
    """None for the stock reward."""
    edit: Edit | Literal["by_hand"] = "initial"
    rationale: str = ""
    dry_run: DryRun | None = None
    plan: str | None = None
    """The id of its `Planned`."""

    def episode_seconds(self, robot: Robot) -> float:
        """Of training."""
        return (self.dry_run or robot).episode_seconds

    @property
    def pd(self) -> bool:
        return bool(self.dry_run and self.dry_run.pd)

    @property
    def stages(self) -> list[str]:
        return self.dry_run.stages if self.dry_run else []

    def preset(self, robot: Robot) -> Preset:
        return preset_for(robot, self.pd)


class TrialPlan(Record):
    id: str
    candidate: int
    """Its index among the iteration's candidates."""
    seed: int
    ppo: PPOSettings
    warm_from: str | None = None
    """The evaluation whose policy it starts from."""
    mends: list[Fix] = []
    """With any, it trains without worker plug-ins. Up to store format 3, each undid one plug-in's fault."""
    starts: str | None = None
    """The file of states, where a person took over, from which some of its episodes start."""
    route: Route = "reward"
    chained: bool = False
    """It trains a network for each of its reward's stages, and joins them into one policy."""


class Proposed(Record):
    kind: Literal["proposed"] = "proposed"
    iteration: int
    parent: int | None
    candidates: list[Candidate]
    trials: list[TrialPlan]


class Learned(Record):
    """A lesson about the session's robot, which later sessions are shown."""

    kind: Literal["learned"] = "learned"
    env: str
    lesson: str
    scope: str = ""
    """A digest of the robot and of the provider that wrote it. Only a session with the same one sees it."""


class Progressed(Record):
    """At most one a second per trial. Every update is in the trial's metrics.jsonl."""

    kind: Literal["progressed"] = "progressed"
    trial: str
    goal_steps: int | None
    update: Update


class Trained(Record):
    kind: Literal["trained"] = "trained"
    trial: str
    rung: int
    reached: Reached


class TrialFailed(Record):
    kind: Literal["trial_failed"] = "trial_failed"
    trial: str
    fault: FaultKind
    message: str


class Evaluated(Record):
    """Episodes were recorded in the folder `evaluations/{id}`."""

    kind: Literal["evaluated"] = "evaluated"
    id: str
    trial: str | None
    """None for the do-nothing and random rollouts."""
    rung: int = 0
    trained_steps: int = 0
    seeds: list[int]
    seconds: float | None = None
    """Each episode's length. None, in format 1: that of the first criteria."""
    steps: int = 0
    stock_returns: dict[str, float] = {}
    attempt: int = 0
    """Which of the session's attempts at a pass these episodes were drawn for. 0: for none."""


class Scored(Record):
    kind: Literal["scored"] = "scored"
    evaluation: str
    version: int
    report: CodeReport


class Raced(Record):
    """An iteration's training is over. `finalist` is its best checkpoint on new episodes, if it has one."""

    kind: Literal["raced"] = "raced"
    iteration: int
    finalist: str | None


class Replayed(Record):
    """What the reward that trained this policy pays per episode, by term."""

    kind: Literal["replayed"] = "replayed"
    evaluation: str
    returns: dict[str, float]
    idle_returns: dict[str, float] = {}


class Rendered(Record):
    kind: Literal["rendered"] = "rendered"
    evaluation: str
    episode: int
    file: str
    """Like every path in the log, relative to the session's folder."""


class Look(Record):
    """One thing that the video judge asked to see, and what it was shown."""

    question: str
    request: str
    files: list[str]


class Watched(Record):
    """The video judge's report, or with none, why it did not run."""

    kind: Literal["watched"] = "watched"
    evaluation: str
    version: int
    episode: int
    question: str = ""
    """The synthesizer's, if this is a second look."""
    looks: list[Look] = []
    report: VideoReport | None = None
    error: str = ""


class Diagnosed(Record):
    """The synthesizer's account of a disagreement."""

    kind: Literal["diagnosed"] = "diagnosed"
    evaluation: str
    version: int
    finding: str
    diagnosis: str
    evidence: list[str] = []
    repaired: Criteria | None = None


class Decided(Record):
    """An iteration's result. With no evaluation, every trial failed. A new criteria version decides again."""

    kind: Literal["decided"] = "decided"
    iteration: int
    version: int
    evaluation: str | None = None
    verdict: Verdict | None = None
    flags: list[Flag] = []


CoreEvent = (
    Started
    | Resumed
    | Forked
    | DirectionEvent
    | Stopped
    | Activity
    | Notice
    | ModelCalled
    | CriteriaFrozen
    | CorrectionRefused
    | Planned
    | Proposed
    | Learned
    | Progressed
    | Trained
    | TrialFailed
    | Evaluated
    | Scored
    | Raced
    | Replayed
    | Rendered
    | Watched
    | Diagnosed
    | Decided
    | Exhausted
    | EditRefused
    | EpisodeEvent
)
CORE_KINDS = {event.model_fields["kind"].default for event in get_args(CoreEvent)}


class FeatureEvent(Record):
    """An event that a feature defines for itself. The store keeps it as it is: see `History.view`."""

    model_config = ConfigDict(extra="allow")

    kind: str

    @property
    def simulated(self) -> int:
        """The steps that it adds to the session's, from its field `env_steps` if it has one."""
        return getattr(self, "env_steps", 0)

    @field_validator("kind")
    @classmethod
    def _is_its_own(cls, kind: str) -> str:
        if kind in CORE_KINDS:
            raise ValueError(f"{kind} is the store's own kind of event")
        return kind


Event = CoreEvent | FeatureEvent
StoredEvent = Annotated[
    Annotated[CoreEvent, Field(discriminator="kind")] | FeatureEvent, Field(union_mode="left_to_right")
]
EVENT: TypeAdapter[Event] = TypeAdapter(StoredEvent)
