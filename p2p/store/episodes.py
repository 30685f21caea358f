"""Episodes that a person drove or watched in the console: their events, and what these add up to."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from p2p.store.steering import MAX_REMARK_CHARACTERS


class EpisodeRecord(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Segment(EpisodeRecord):
    """An accepted takeover: the person chose the action of every step from `start` up to `end`."""

    start: int
    end: int


class Figure(EpisodeRecord):
    name: str
    unit: str = ""
    value: float


class Contrast(EpisodeRecord):
    """One figure, under the person's control and under the policy's."""

    name: str
    unit: str = ""
    person: float
    policy: float


class Difference(EpisodeRecord):
    """A segment, against the policy run from the same state for as long."""

    segment: Segment
    actions: list[Contrast]
    """Each actuator's mean. The policy's is of what it proposed in the states that the person reached."""
    outcomes: list[Contrast] = []
    terms: list[Contrast] = []
    """What each term of the reward paid in all."""


class Judged(EpisodeRecord):
    """The code judge on one episode."""

    passed: bool
    score: float
    values: dict[str, float | None]
    missed: list[str]


class EpisodeSaved(EpisodeRecord):
    """Its frames are in the folder `episodes/{number}`."""

    kind: Literal["episode_saved"] = "episode_saved"
    number: int
    iteration: int | None
    evaluation: str | None
    """Whose reward scores it, and unless there is a `server`, whose policy drove."""
    server: str | None = None
    """The address of the outside policy that drove."""
    pictures: bool = False
    """Whether that was sent the camera's picture."""
    mapping: str = ""
    """The keys that it was sent, as lines of `its key = our key`. Empty: the default ones."""
    robot: str | None = None
    """The address of the robot that it ran on. Its frames then hold no true positions or contacts."""
    seed: int
    steps: int
    dt: float
    segments: list[Segment] = []

    @property
    def seconds(self) -> float:
        return self.steps * self.dt

    def lasts(self, seconds: float) -> bool:
        return self.steps >= round(seconds / self.dt)


class EpisodeMeasured(EpisodeRecord):
    """An episode is measured again if its policy could not be run the first time."""

    kind: Literal["episode_measured"] = "episode_measured"
    number: int
    outcomes: list[Figure] = []
    """Of the whole episode."""
    terms: list[Figure] = []
    """What each term of the reward paid in all."""
    differences: list[Difference]
    gaps: list[str] = []
    """What could not be measured, and why."""


class EpisodeScored(EpisodeRecord):
    kind: Literal["episode_scored"] = "episode_scored"
    number: int
    version: int
    judged: Judged | None
    """None if it is shorter than the criteria's episodes, or if their code failed on it."""
    alone: Judged | None = None
    """The same episode, had nobody taken over."""


class EpisodeFilmed(EpisodeRecord):
    kind: Literal["episode_filmed"] = "episode_filmed"
    number: int


class EpisodeReviewed(EpisodeRecord):
    kind: Literal["episode_reviewed"] = "episode_reviewed"
    number: int
    version: int
    """Of the criteria at the time."""
    passed: bool | None
    note: str = Field("", max_length=MAX_REMARK_CHARACTERS)


class EpisodeDeleted(EpisodeRecord):
    """Keeps it from the loop and from exports, or brings it back."""

    kind: Literal["episode_deleted"] = "episode_deleted"
    number: int
    deleted: bool


class StartsSet(EpisodeRecord):
    """Whether new trials start some episodes from the states where a person took over."""

    kind: Literal["starts_set"] = "starts_set"
    on: bool


EpisodeEvent = (
    EpisodeSaved
    | EpisodeMeasured
    | EpisodeScored
    | EpisodeFilmed
    | EpisodeReviewed
    | EpisodeDeleted
    | StartsSet
)


@dataclass
class SavedEpisode:
    saved: EpisodeSaved
    measured: EpisodeMeasured | None = None
    measured_after: int = 0
    """How many iterations had been proposed by then."""
    scores: dict[int, EpisodeScored] = field(default_factory=dict)
    """By criteria version."""
    filmed: bool = False
    review: EpisodeReviewed | None = None
    deleted: bool = False

    @property
    def number(self) -> int:
        return self.saved.number

    @property
    def passed(self) -> bool | None:
        """The person's verdict, if they gave one."""
        return self.review.passed if self.review else None

    @property
    def note(self) -> str:
        return self.review.note if self.review else ""

    @property
    def differences(self) -> list[Difference]:
        return self.measured.differences if self.measured else []

    @property
    def finished(self) -> bool:
        return self.filmed and self.measured is not None

    @property
    def unmeasured_takeovers(self) -> bool:
        """It is measured, but its policy has yet to be run from where its takeovers began."""
        differences = [] if self.saved.robot else self.differences
        return bool(differences) and not any(difference.outcomes for difference in differences)

    def judged(self, version: int) -> Judged | None:
        scored = self.scores.get(version)
        return scored.judged if scored else None


class Episodes:
    def __init__(self) -> None:
        self.by_number: dict[int, SavedEpisode] = {}
        self.as_starts = False

    @property
    def listed(self) -> list[SavedEpisode]:
        """Those that are not deleted, oldest first."""
        return [episode for episode in self.by_number.values() if not episode.deleted]

    @property
    def deleted(self) -> list[SavedEpisode]:
        return [episode for episode in self.by_number.values() if episode.deleted]

    @property
    def kept(self) -> list[SavedEpisode]:
        """Those that judges, rewards and training may use. A robot's lack the true state."""
        return [episode for episode in self.listed if not episode.saved.robot]

    @property
    def taken_over(self) -> list[SavedEpisode]:
        return [episode for episode in self.kept if episode.saved.segments]

    def apply(self, event: EpisodeEvent, iterations: int) -> None:
        match event:
            case StartsSet():
                self.as_starts = event.on
            case EpisodeSaved():
                # Replaced, not changed: other threads may be iterating over it.
                self.by_number = self.by_number | {event.number: SavedEpisode(event)}
            case EpisodeMeasured():
                episode = self.by_number[event.number]
                episode.measured, episode.measured_after = event, iterations
                if episode.scores and not episode.unmeasured_takeovers:
                    # The newest lacks `alone`, so it is to be scored again.
                    episode.scores = dict(sorted(episode.scores.items())[:-1])
            case EpisodeScored():
                self.by_number[event.number].scores[event.version] = event
            case EpisodeFilmed():
                self.by_number[event.number].filmed = True
            case EpisodeReviewed():
                self.by_number[event.number].review = event
            case EpisodeDeleted():
                self.by_number[event.number].deleted = event.deleted
