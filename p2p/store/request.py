"""What a person asked for: everything needed to start a session, or to go on with it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from p2p.envs.catalog import Env
from p2p.envs.conditions import Conditions
from p2p.judges.criteria import Criteria
from p2p.training.presets import Sim

BUILTIN = "builtin"
MAX_INTENT_CHARACTERS = 2000
SLIDE_RATE = 3
NodeNames = Annotated[list[str], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]


class Budget(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    iterations: int = Field(5, ge=1, le=1000)
    minutes: float | None = Field(None, gt=0)
    """Of running time, summed over resumes."""
    steps: int | None = Field(None, ge=1)
    """Of training and evaluation together. Unlike minutes, they do not depend on the machine."""
    max_cost: float | None = Field(None, ge=0)


class Search(BaseModel):
    """The parts of the search that can be switched off."""

    model_config = ConfigDict(frozen=True)

    racing: bool = True
    prescreen: bool = True
    warm_start: bool = True
    planning: bool = True
    """Without it, a sketch is followed as it was drawn."""
    starts: bool = True
    """Training episodes also start along a plan, and just before judged episodes failed."""
    chaining: bool = True
    """A reward with stages is also trained as one policy for each."""
    lessons: bool = True
    """A model reads the notes that other sessions left on the robot, and may leave its own."""


class Reference(BaseModel):
    """An image or a video of what is wanted, as kept in the session's folder."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["image", "video"]
    file: str
    sheets: list[str] = []
    """A video's frames, for models that take only images."""
    floor_slide: list[float] = []
    """How far right a video's floor has slid, in picture widths, `SLIDE_RATE` times a second."""


class Request(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    kind: Literal["run", "train"]
    env: str
    env_kwargs: dict[str, Any] = {}
    conditions: Conditions = Field(default_factory=Conditions)
    seed: int = Field(0, ge=0, lt=2**32)
    ppo: dict[str, Any] = {}
    """Settings that override both the preset and the reward file."""
    sim: Sim = "auto"
    cores: int | None = Field(None, ge=1)
    nodes: NodeNames | None = None
    """Where its trials run. None: every registered node. `local` is this machine."""
    cluster: str | None = None
    """The address of a Dask scheduler, in place of nodes."""

    intent: str = Field("", max_length=MAX_INTENT_CHARACTERS)
    model: str = BUILTIN
    vision_model: str | None = None
    references: list[Reference] = []
    criteria: Criteria | None = None
    """Given by the person, in place of the author's."""
    budget: Budget = Budget()
    search: Search = Search()
    pause: bool = False
    review: bool = False
    """Pause once the criteria are written, before any training."""
    triage: Literal["auto", "ask", "off"] = "auto"
    """In the loop: whether triage's corrections wait for approval, or there is no triage."""
    unconfined: bool = False

    reward: str | None = None
    """Source text. `train` takes None for the stock reward; `run` starts from it, if there is one."""
    steps: int | None = Field(None, ge=1)
    seconds: float | None = Field(None, gt=0)

    @property
    def environment(self) -> Env:
        """As it was given. `Session.env` is the session's own copy."""
        return Env(self.env, self.env_kwargs, self.conditions)

    @property
    def uses_models(self) -> bool:
        return self.model != BUILTIN or self.vision_model is not None
