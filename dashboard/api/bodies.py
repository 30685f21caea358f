"""What requests carry."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from p2p.inputs.files import MAX_TEXT_BYTES
from p2p.judges.criteria import Criteria
from p2p.store.request import MAX_INTENT_CHARACTERS
from p2p.store.steering import MAX_REMARK_CHARACTERS, MAX_TITLE_CHARACTERS
from p2p.triage_agent.records import TriageLimits

OVERSIGHT = TriageLimits()
NO_NULL = r"^[^\x00]*$"  # a command line cannot hold one


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class NewSession(Body):
    """The arguments of `p2p.run`, less those that name the server's files or lift confinement."""

    intent: str = Field("", max_length=MAX_INTENT_CHARACTERS)
    env: str = Field(max_length=4096)
    model: str | None = Field(None, max_length=200)
    """`builtin` or `provider:name`. Null: by the key that the server has."""
    vision_model: str | None = Field(None, max_length=200)
    """The video judge, or `none`. Null: the same as `model`."""
    iterations: int = 5
    minutes: float | None = None
    steps: int | None = None
    max_cost: float | None = None
    """In USD."""
    seed: int = 0
    cores: int | None = None
    criteria: Criteria | None = None
    """In place of the author's."""
    review: bool = False
    """Pause once the criteria are written, before any training."""
    pause: bool = False
    """Pause after every iteration."""
    ppo: dict[str, Any] = {}
    """As the CLI's `--set`."""
    racing: bool = True
    prescreen: bool = True
    warm_start: bool = True
    lessons: bool = True
    """Whether a model reads and leaves notes on this robot."""
    triage: Literal["auto", "ask", "off"] = "auto"
    """Whether triage corrects a failed iteration by itself, asks first, or is left out."""
    nodes: list[str] | None = Field(None, max_length=1000)
    """Where trials train; `local` is this machine. Null: every registered node."""
    cluster: str | None = Field(None, max_length=300, pattern=NO_NULL)
    """The address of a Dask scheduler that you trust, in place of nodes."""


class NewBudget(Body):
    """What is null stays as it is."""

    iterations: int | None = None
    minutes: float | None = None
    steps: int | None = None
    max_cost: float | None = None
    vision_model: str | None = Field(None, max_length=200)
    """Another video judge, or `none`."""


class Title(Body):
    title: str = Field(max_length=MAX_TITLE_CHARACTERS)
    """Empty: go by the intent."""


class Remark(Body):
    text: str = Field(max_length=MAX_REMARK_CHARACTERS)


class Switch(Body):
    on: bool


class ForkPoint(Body):
    iteration: int | None = None
    """Null: the best."""


class RewardSource(Body):
    source: str = Field(max_length=MAX_TEXT_BYTES)


class NewTriage(Body):
    """The options of `p2p triage`. The models are the session's own."""

    repair: bool = False
    """Correct the fault, retrain and evaluate again."""
    ask: bool = False
    """In a repair, wait for an answer to each correction."""
    intent: str = Field("", max_length=MAX_INTENT_CHARACTERS, pattern=NO_NULL)
    """What a session of `p2p train` was meant to do."""
    max_probes: int = OVERSIGHT.max_probes
    max_retrains: int = OVERSIGHT.max_retrains


class Answer(Body):
    """It names the correction, so that a page that is out of date cannot approve another."""

    case: int
    round: int
    approved: bool


class NewNode(Body):
    """The arguments of `p2p nodes add`."""

    model_config = ConfigDict(str_strip_whitespace=True)

    host: str = Field(max_length=255)
    """An alias from ~/.ssh/config, `[user@]host[:port]`, or `local`."""
    name: str | None = Field(None, max_length=80)
    python: str | None = Field(None, max_length=1000, pattern=NO_NULL)
    """An interpreter there that has this same p2p. Null: install it."""
    isaac_python: str | None = Field(None, max_length=1000, pattern=NO_NULL)
    """The interpreter of an Isaac Lab there."""
    cores: int | None = Field(None, ge=1)


class NodeNames(Body):
    names: list[str] | None = Field(None, min_length=1, max_length=1000)
    """Null: every registered node."""


class Overrule(Body):
    passed: bool
    note: str = Field("", max_length=MAX_REMARK_CHARACTERS)
