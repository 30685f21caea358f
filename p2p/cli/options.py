"""Options that several commands share, and how their text is read."""

import json
from typing import Annotated, Any, Literal, TypeVar

from typer import Argument, Option

from p2p.errors import InputError
from p2p.training.presets import Sim

SessionId = Annotated[str, Argument(metavar="ID", help="A session's id, the start of one, or `last`.")]
EnvId = Annotated[
    str,
    Option(
        "--env", metavar="ID", help="One of `p2p envs`, menagerie:NAME, module:Id, or an MJCF or URDF file."
    ),
]
EnvKwargs = Annotated[
    str | None, Option("--env-kwargs", metavar="JSON", help="Arguments for the environment.")
]
Deployable = Annotated[
    bool, Option("--deployable", help="For a real robot: sensors only, PD targets, and randomised judging.")
]
Terrain = Annotated[str | None, Option("--terrain", metavar="NAME", help="rough, slope or stairs.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A PPO setting. May be repeated.")
]
Seed = Annotated[int, Option("--seed", help="Every other seed follows from it.")]
Cores = Annotated[int | None, Option("--cores", help="Use at most this many cores.", show_default="all")]
Simulator = Annotated[
    Sim,
    Option(
        "--sim", case_sensitive=False, help="What trains a MuJoCo robot. auto: Warp where there is a GPU."
    ),
]
Minutes = Annotated[float | None, Option("--minutes", help="Stop with the best result after this long.")]
Steps = Annotated[int | None, Option("--steps", help="Stop with the best result after this many steps.")]
MaxCost = Annotated[float | None, Option("--max-cost", metavar="USD", help="Call no model past this cost.")]
Number = TypeVar("Number", int, float)
Nodes = Annotated[
    str | None,
    Option(
        "--nodes", metavar="NAMES", help="Train on these, with commas; `local` is here.", show_default="all"
    ),
]
Cluster = Annotated[
    str | None, Option("--cluster", metavar="ADDRESS", help="Train on a Dask cluster of your own.")
]
Detach = Annotated[bool, Option("--detach", help="Return at once, and let the session run on alone.")]
Json = Annotated[bool, Option("--json", help="Print one JSON value on stdout.")]


def names(text: str | None) -> list[str] | None:
    return None if text is None else text.split(",")


def limit(flag: str, text: str | None, kind: type[Number]) -> Number | Literal["none"] | None:
    """For a limit that may be lifted."""
    if text is None:
        return None
    try:
        return "none" if text.strip().lower() == "none" else kind(text)
    except ValueError:
        raise InputError(f"{flag} takes a {'whole ' * (kind is int)}number or none, not {text!r}.") from None


def env_kwargs(text: str | None) -> dict[str, Any]:
    example = """such as '{"reset_noise_scale": 0.05}'"""
    try:
        kwargs = json.loads(text or "{}")
    except RecursionError:
        raise InputError(f"--env-kwargs is nested too deeply. Give a flatter object, {example}.") from None
    except ValueError as error:
        raise InputError(f"--env-kwargs is not JSON ({error}). Give an object, {example}.") from error
    if not isinstance(kwargs, dict):
        raise InputError(f"--env-kwargs must be a JSON object, {example}.")
    return kwargs


def ppo_settings(pairs: list[str] | None) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--set {pair!r} must be KEY=VALUE, such as --set learning_rate=3e-4.")
        widths = value.strip("[]()").split(",")
        settings[key.lower()] = (
            widths if key.lower() == "net_arch" else None if value.lower() == "none" else value
        )
    return settings
