"""What requests carry."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from p2p.inputs.files import MAX_TEXT_BYTES
from p2p.judges.criteria import Criteria
from p2p.store.request import MAX_INTENT_CHARACTERS
from p2p.store.steering import MAX_REMARK_CHARACTERS, MAX_TITLE_CHARACTERS


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class NewSession(Body):
    """The arguments of `p2p.run`, less those that name the server's files or lift confinement."""

    intent: str = Field("", max_length=MAX_INTENT_CHARACTERS)
    env: str = Field(max_length=200)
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


class NewBudget(Body):
    """What is null stays as it is."""

    iterations: int | None = None
    minutes: float | None = None
    steps: int | None = None
    max_cost: float | None = None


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


class Overrule(Body):
    passed: bool
    note: str = Field("", max_length=MAX_REMARK_CHARACTERS)
