"""The optional TOML file beside a model."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from p2p.envs.errors import EnvError

MAX_BYTES = 100_000


def _ordered(span: tuple[float, float]) -> tuple[float, float]:
    if not 0.01 <= span[0] <= span[1] <= 100:
        raise ValueError("give the least and the most, as factors from 0.01 to 100, such as [0.8, 1.2]")
    return span


def _axis(value: Any) -> Any:
    return ("+" + value.strip().lower())[-2:] if isinstance(value, str) and len(value.strip()) < 3 else value


def _lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _rising(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("give one number, or the least and then the most, such as [0.4, 0.6]")
    return span


def _in_radians(span: tuple[float, float]) -> tuple[float, float]:
    if max(map(abs, span)) > 6.3:
        raise ValueError("it is in rad, so half a turn either way is [-3.14, 3.14]")
    return span


def _twice(value: Any) -> Any:
    return (value, value) if isinstance(value, int | float) else value


Span = Annotated[tuple[float, float], BeforeValidator(_twice), AfterValidator(_rising)]
Factors = Annotated[tuple[float, float], AfterValidator(_ordered)]
Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Scale = Annotated[float, Field(gt=0)]


class TomlTable(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_in_any_case(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        folded = {key.lower(): value for key, value in data.items()}
        if len(folded) < len(data):
            raise ValueError("a key is given twice, in different letter case")
        if unknown := folded.keys() - {*cls.model_fields, "randomize"}:
            raise ValueError(f"unknown key {min(unknown)!r}. Known here: {', '.join(cls.model_fields)}")
        return folded


class HomeTable(TomlTable):
    keyframe: str | None = None
    joints: dict[str, float] = {}
    """rad or m, on top of the keyframe."""


class StartTable(TomlTable):
    keyframes: Names = []
    """Each episode starts from one of them. None: from the home pose."""
    joint_noise: float = Field(0.05, ge=0, le=7)
    """rad either way on a hinge; a tenth as many m on a slide."""
    velocity_noise: float = Field(0.05, ge=0, le=20)


class RandomiseTable(TomlTable):
    """See `Randomisation`. A key that is left out has its default, which is wider for a deployable robot."""

    mass: Factors | None = None
    friction: Factors | None = None
    gains: Factors | None = None
    com: float | None = Field(None, ge=0, le=1)
    delay: float | None = Field(None, ge=0, le=0.5)
    noise: float | None = Field(None, ge=0, le=100)
    push: float | None = Field(None, ge=0, le=20)
    push_every: float | None = Field(None, gt=0)


class DeployTable(TomlTable):
    history: int = Field(3, ge=2, le=20)
    """How many readings of its sensors the policy sees."""
    height_scan: bool = False
    max_speed: Scale | dict[str, Scale] = {}
    """rad/s or m/s: for all joints, or by name."""


class PlaceTable(TomlTable):
    """An object's start pose. A key that is left out stays as the model or its keyframe has it."""

    x: Span | None = None
    y: Span | None = None
    z: Span | None = None
    """Of its body's origin, in m."""
    yaw: Annotated[Span, AfterValidator(_in_radians)] | None = None
    """Added to how it is drawn."""
    joint: Span | None = None
    """For a drawer or a door, in m or rad."""


class Overrides(TomlTable):
    root: str | None = None
    feet: Names | None = None
    forward: Annotated[Literal["+x", "-x", "+y", "-y"] | None, BeforeValidator(_axis)] = None
    action_scale: Scale | dict[str, Scale] = {}
    """In the actuators' own units: for all of them, or by name."""
    actions: Annotated[Literal["joints", "end_effector"] | None, BeforeValidator(_lowered)] = None
    """None leaves it to the session."""
    base: Annotated[Literal["floating", "fixed"] | None, BeforeValidator(_lowered)] = None
    """For a URDF file, which cannot state it."""
    stiffness: Scale | dict[str, Scale] = {}
    damping: Scale | dict[str, Scale] = {}
    """For all joints, or by name. With either, motors become position servos."""
    terrain_scale: float = Field(1.0, ge=0.05, le=4)
    """A factor on the heights of generated terrain."""
    step_seconds: float = Field(0.02, ge=0.001, le=0.2)
    episode_seconds: float | None = Field(None, ge=0.5, le=60)
    roles: dict[str, Names] = {}
    home: HomeTable = HomeTable()
    start: StartTable = StartTable()
    place: dict[str, PlaceTable] = {}
    deploy: DeployTable = DeployTable()
    randomise: RandomiseTable = Field(
        RandomiseTable(), validation_alias=AliasChoices("randomise", "randomize")
    )


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def find_overrides(model: Path) -> Path | None:
    """The file named after `model`, in any letter case, and with the endings that editors add."""
    stem, suffix = (re.escape(_plain(part)) for part in (model.stem, model.suffix))
    pattern = re.compile(rf"{stem}({suffix})? *(\.toml)+(\.txt)?[ .]*")
    try:
        beside = sorted(model.parent.iterdir())
    except PermissionError:  # its files can be opened but not listed
        beside = [file for file in (model.with_suffix(".toml"),) if file.exists()]
    # Where Bot.xml and bot.xml are two robots, each has the file that is spelled as it is.
    others = tuple(f"{f.stem}." for f in beside if f.suffix == model.suffix and f.stem != model.stem)
    found = [f for f in beside if pattern.fullmatch(_plain(f.name))]
    found = [f for f in found if f.name.startswith(f"{model.stem}.") or not f.name.startswith(others)]
    if len(found) > 1:
        raise EnvError(
            f"{' and '.join(file.name for file in found)} could each set up {model}. Keep one of them."
        )
    return found[0] if found else None


def read_overrides(file: Path | None) -> Overrides:
    if file is None:
        return Overrides()
    if not file.is_file() or file.stat().st_size > MAX_BYTES:
        raise EnvError(f"{file} must be a file of at most {MAX_BYTES // 1000} KB.")
    try:
        return Overrides.model_validate(tomllib.loads(file.read_text("utf-8-sig")))
    except OSError as error:
        raise EnvError(f"{file} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise EnvError(f"{file} cannot be read: {error}. Save it as UTF-8.") from error
    except RecursionError as error:
        raise EnvError(f"{file} is nested too deeply. No key takes more than a table of lists.") from error
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{key}: " for key in first["loc"] if str(key).isidentifier())
        raise EnvError(f"{file}: {where}{first['msg'].removeprefix('Value error, ')}") from error
    except ValueError as error:  # also a number with thousands of digits
        raise EnvError(f"{file} is not valid TOML: {error}") from error
