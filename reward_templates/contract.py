"""Loads a reward file and holds everything that it returns to the contract in `contract.md`."""

import math
from numbers import Real
from typing import Any, Literal

import torch

from p2p.envs.state import State
from p2p.envs.user_code import CodeError, UserCode
from p2p.reward_templates.memory import Memory

FILENAME = "reward.py"
MAX_EPISODE_SECONDS = 600
MAX_TERMS = 64
MAX_INPUTS = 1024


class Reward:
    """Runs the file's code, so it belongs in a confined job."""

    def __init__(self, source: str) -> None:
        settings = _torch_settings()
        self.source, self._code = source, UserCode(source, FILENAME)
        self.names = names = self._code.names
        for setter, value in _torch_settings().items():
            if value != settings[setter]:
                getattr(torch, setter)(settings[setter])
                raise CodeError(f"{FILENAME} calls torch.{setter}, which changes the learner too. Remove it.")
        if not callable(names.get("reward")):
            raise CodeError(f"{FILENAME} must define reward(s, p, mem), which returns a dict of named terms.")
        self.params: dict[str, Any] = self._table("PARAMS")
        self.ppo: dict[str, Any] = self._table("PPO")
        self.episode_seconds: float | None = names.get("EPISODE_SECONDS")
        if self.episode_seconds is not None and not _between(self.episode_seconds, 1e-3, MAX_EPISODE_SECONDS):
            raise CodeError(f"EPISODE_SECONDS must be a number above 0 and at most {MAX_EPISODE_SECONDS}.")
        self.latest_start: float = names.get("LATEST_START", 0.0)
        if not _between(self.latest_start, 0, self.episode_seconds or 0):
            raise CodeError("LATEST_START must be a number of seconds from 0 to EPISODE_SECONDS.")
        sketch, plan, actions = (names.get(name) for name in ("SKETCH", "PLAN", "ACTIONS"))
        # A value of another type altogether is the file's own constant, which happens to have that name.
        self.sketch: list[Any] | None = list(sketch) if _is_list_of_dicts(sketch) else None
        self.plan: bool = plan if isinstance(plan, bool) else self.sketch is not None
        if isinstance(actions, str) and actions.lower() not in ("direct", "pd"):
            raise CodeError(f'ACTIONS must be "direct" or "pd", not {actions!r}.')
        pd = actions.lower() == "pd" if isinstance(actions, str) else self.plan or self.sketch is not None
        self.actions: Literal["direct", "pd"] = "pd" if pd else "direct"
        # Without PD actions or a reference motion, these names are the file's own, such as a term's weight.
        self.action_rate: float | None = names.get("ACTION_RATE") if pd else None
        if self.action_rate is not None and not _between(self.action_rate, 1, 1000):
            raise CodeError("ACTION_RATE must be a number of actions per second, from 1 to 1000.")
        self.tracking: float = names.get("TRACKING", 1.0) if self.plan or self.sketch else 1.0
        if not _between(self.tracking, 0, 100):
            raise CodeError("TRACKING must be a weight from 0 to 100; the default is 1.")
        self.observes = "observe" in names
        self.term_names: list[str] = []
        self.input_sizes: dict[str, int] = {}

    def terms(self, s: State, mem: Memory) -> torch.Tensor:
        """(terms, N), in the order of `term_names`."""
        terms = self.call("reward", s, mem)
        if not isinstance(terms, dict) or not 0 < len(terms) <= MAX_TERMS:
            raise CodeError(
                f"reward() must return a dict of 1 to {MAX_TERMS} named terms, such as "
                f'{{"speed": s.com_vel[:, 0]}}, not {_kind(terms)}.'
            )
        self.term_names = self.term_names or list(terms)
        if terms.keys() != set(self.term_names) or not all(isinstance(name, str) for name in terms):
            raise CodeError(
                f"reward() must give the same named terms every step: {self.term_names}, {[*terms]}"
            )
        rows = torch.stack([self._term(name, terms[name], s.num_envs) for name in self.term_names])
        _require_finite(rows, self.term_names, "Reward term", s)
        return rows

    def terminated(self, s: State, mem: Memory) -> torch.Tensor:
        if "terminated" not in self.names:
            return torch.zeros(s.num_envs, dtype=torch.bool)
        ended = self.call("terminated", s, mem)
        if not isinstance(ended, torch.Tensor) or ended.shape != (s.num_envs,) or ended.dtype != torch.bool:
            raise CodeError(f"terminated() must return bools of shape ({s.num_envs},), not {_kind(ended)}.")
        return ended

    def observe(self, s: State, mem: Memory) -> torch.Tensor:
        """(N, inputs): the extra policy inputs, in the order of `input_sizes`."""
        inputs = self.call("observe", s, mem)
        columns = {}
        for name, value in (inputs if isinstance(inputs, dict) and inputs else {"observe": inputs}).items():
            if not isinstance(value, torch.Tensor) or value.ndim not in (1, 2) or len(value) != s.num_envs:
                raise CodeError(
                    f"observe() input {name!r} must be a tensor of shape ({s.num_envs},) or "
                    f"({s.num_envs}, k), not {_kind(value)}."
                )
            columns[str(name)] = value.detach().reshape(s.num_envs, -1).float()
        sizes = {name: value.shape[1] for name, value in columns.items()}
        self.input_sizes = self.input_sizes or sizes
        if list(sizes.items()) != list(self.input_sizes.items()) or sum(sizes.values()) > MAX_INPUTS:
            raise CodeError(f"observe() must give the same inputs every step, {MAX_INPUTS} at most: {sizes}")
        joined = torch.cat(list(columns.values()), dim=1)
        _require_finite(joined.T, [name for name, n in sizes.items() for _ in range(n)], "observe() input", s)
        return joined

    def _table(self, name: str) -> dict[str, Any]:
        table = self.names.get(name, {})
        if not isinstance(table, dict):
            raise CodeError(f"{name} must be a dict, not {_kind(table)}.")
        return table

    def call(self, function: str, s: State, mem: Memory) -> Any:
        """What one of the file's functions returns, unchecked."""
        with self._code.blamed(), torch.no_grad():
            result = self.names[function](s, self.params, mem)
        if any(isinstance(field, torch.Tensor) and field.is_inference() for field in vars(s).values()):
            raise CodeError(f"{function}() uses torch.inference_mode. Remove it: gradients are already off.")
        if modified := s.modified_fields():
            raise CodeError(f"{function}() changed s.{modified[0]} in place. It is read-only: use .clone().")
        return result

    @staticmethod
    def _term(name: str, value: Any, num_envs: int) -> torch.Tensor:
        if isinstance(value, Real):
            return torch.full((num_envs,), float(value))
        if not isinstance(value, torch.Tensor) or value.shape != (num_envs,):
            raise CodeError(
                f"Reward term {name!r} must be a tensor of shape (num_envs,) = ({num_envs},), "
                f"not {_kind(value)}."
            )
        return value.detach().float()


def _torch_settings() -> dict[str, Any]:
    """Those of the whole process, by the function that sets each."""
    return {"set_default_dtype": torch.get_default_dtype(), "set_grad_enabled": torch.is_grad_enabled()}


def _is_list_of_dicts(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(item, dict) for item in value)


def _between(value: Any, low: float, high: float) -> bool:
    return isinstance(value, int | float) and low <= value <= high


def _kind(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"a {str(value.dtype).removeprefix('torch.')} tensor of shape {tuple(value.shape)}"
    return f"a {type(value).__name__}" + (f" of {len(value)}" if isinstance(value, dict) else "")


def _require_finite(rows: torch.Tensor, names: list[str], what: str, s: State) -> None:
    if math.isfinite(rows.sum(dtype=torch.float64)):
        return
    row, env = (~rows.isfinite()).nonzero()[0].tolist()
    raise CodeError(
        f"{what} {names[row]!r} is {float(rows[row, env])} at {float(s.time[env]):.2f} s. Look for a "
        "division by zero, an overflow, or a log, root or acos outside its domain."
    )
