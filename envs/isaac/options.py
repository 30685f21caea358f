"""What `--env-kwargs` may change in an Isaac Lab task."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from p2p.envs.errors import EnvError

MOST_ENVS = 8192
GPU_MB_PER_ENV = 1
"""A generous guess."""


@dataclass(frozen=True)
class Options:
    presets: tuple[str, ...]
    """As on Isaac Lab's command line: `physics=NAME` and `presets=NAMES`."""
    values: dict[str, Any]
    """By their dotted paths in the task's configuration."""
    num_envs: int | None

    @classmethod
    def of(cls, kwargs: Mapping[str, Any]) -> "Options":
        """Values are never text, which could name a function or a file: kwargs may come from a bundle."""
        values, presets = dict(kwargs), []
        for key in ("physics", "presets"):
            if (names := values.pop(key, None)) is not None:
                if not (isinstance(names, str) and re.fullmatch(r"\w+(,\w+)*", names)):
                    raise EnvError(f'{key} must be a preset\'s name, such as "newton_mjwarp", not {names!r}.')
                presets.append(f"{key}={names}")
        num_envs = values.pop("num_envs", None)
        if num_envs is not None and not (type(num_envs) is int and 1 <= num_envs <= MOST_ENVS):
            raise EnvError(f"num_envs must be a whole number from 1 to {MOST_ENVS}, not {num_envs!r}.")
        for path, value in values.items():
            if not (re.fullmatch(r"[A-Za-z]\w*(\.[A-Za-z]\w*)*", path) and _plain(value)):
                raise EnvError(
                    f"{json.dumps({path: value}, default=str)} cannot be set. An Isaac Lab task takes "
                    'physics, presets, num_envs, and numbers, true, false or null by path: {"sim.dt": 0.01}.'
                )
        return cls(tuple(presets), values, num_envs)


def _plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_plain, value))
    return value is None or isinstance(value, int) or (isinstance(value, float) and abs(value) < float("inf"))
