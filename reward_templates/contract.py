"""Loads a reward file and holds everything that it returns to the contract in `contract.md`."""

import ast
import math
from collections.abc import Callable
from numbers import Real
from typing import Any, Literal

import numpy as np
import torch

from p2p.envs.arrays import Array
from p2p.envs.conditions import END_EFFECTOR
from p2p.envs.state import State
from p2p.envs.user_code import CodeError, UserCode
from p2p.reward_templates.device import on_device
from p2p.reward_templates.grasp import Grasp
from p2p.reward_templates.memory import Memory
from p2p.reward_templates.sensed import SensedStates
from p2p.reward_templates.stages import READINGS, Stage, StagedState, Stages
from p2p.reward_templates.terms import GRAVITY

FILENAME = "reward.py"
MAX_EPISODE_SECONDS = 600
MAX_TERMS = 64
MAX_INPUTS = 1024
SUCCEEDED = "success()"
"""Where the reward's memory keeps that function's last answer."""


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
        # Any name below may be the file's own constant or helper. One that it reads itself usually is.
        nodes = list(ast.walk(ast.parse(source)))
        read = _names_read(nodes)
        declared = {name: value for name, value in names.items() if name not in read}
        self._read_motion(declared)
        self._read_curriculum(declared)
        staged = _is_list_of_dicts(declared.get("STAGES")) or _reads_stages(nodes)
        self.stages = Stages(names.get("STAGES")) if staged else None
        self.observes = "observe" in names or staged
        self.functions: set[str] = {name for name in ("reward", "terminated", "observe") if name in names}
        """Those of the contract that the file has."""
        if self.assists:
            self.functions.add("assist")
        if self.has_curriculum and callable(names.get("success")):
            self.functions.add("success")
        self._sensed = SensedStates()
        self.term_names: list[str] = []
        self.input_sizes: dict[str, int] = {}
        self._unchecked: list[tuple[torch.Tensor, list[str], str, torch.Tensor]] = []

    def _read_motion(self, declared: dict[str, Any]) -> None:
        sketch, plan, actions = self.names.get("SKETCH"), declared.get("PLAN"), self.names.get("ACTIONS")
        self.sketch: list[Any] | None = list(sketch or ()) if _is_list_of_dicts(sketch) else None
        if self.sketch is None and isinstance(declared.get("SKETCH"), dict | list | tuple) and sketch:
            raise CodeError("SKETCH must be a list of keyframes, each a dict.")
        self.plan: bool = plan if isinstance(plan, bool) else self.sketch is not None
        follows, grasp = self.plan or self.sketch is not None, declared.get("GRASP")
        self.grasp = Grasp.parse(grasp) if isinstance(grasp, str | dict) else None
        if self.grasp and follows:
            raise CodeError("GRASP is planned by itself, for each start. Remove it, or SKETCH and PLAN.")
        chosen = actions.lower() if isinstance(actions, str) else None
        if isinstance(declared.get("ACTIONS"), str) and chosen not in ("direct", "pd", END_EFFECTOR):
            raise CodeError(f'ACTIONS must be "direct", "pd" or "{END_EFFECTOR}", not {actions!r}.')
        pd = chosen in ("pd", END_EFFECTOR) or (follows and chosen != "direct")
        self.actions: Literal["direct", "pd"] = "pd" if pd else "direct"
        # Without PD actions or a reference motion, these names are the file's own, such as a term's weight.
        self.action_rate: float | None = self.names.get("ACTION_RATE") if pd else None
        if self.action_rate is not None and not _between(self.action_rate, 1, 1000):
            raise CodeError("ACTION_RATE must be a number of actions per second, from 1 to 1000.")
        self.tracking: float = self.names.get("TRACKING", 1.0) if follows else 1.0
        if not _between(self.tracking, 0, 100):
            raise CodeError("TRACKING must be a weight from 0 to 100; the default is 1.")

    def _read_curriculum(self, declared: dict[str, Any]) -> None:
        table = declared.get("CURRICULUM")
        self.curriculum: dict[str, Any] = table if isinstance(table, dict) else {}
        for name, values in self.curriculum.items():
            if name not in self.params:
                raise CodeError(f"CURRICULUM moves {name!r}, which is not in PARAMS: {[*self.params]}")
            listed = isinstance(values, list | tuple) and len(values) >= 2
            if not (listed and all(isinstance(v, int | float) and math.isfinite(v) for v in values)):
                raise CodeError(
                    f"CURRICULUM[{name!r}] must be two or more numbers, from the easiest to the real task's, "
                    f"such as (0.5, 2.0), not {values!r}."
                )
        self.assists = callable(declared.get("assist"))
        self.has_curriculum = self.assists or bool(self.curriculum)
        self.set_level(1.0)

    def set_level(self, level: float) -> None:
        """Gives `params` the curriculum's values at that level. Only training sets any but 1."""
        for name, values in self.curriculum.items():
            self.params[name] = float(np.interp(level, np.linspace(0, 1, len(values)), values))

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
        self._require_finite(rows, self.term_names, "Reward term", s)
        return rows

    def terminated(self, s: State, mem: Memory) -> torch.Tensor:
        """It also runs `success`, which must see every step to count what happens in an episode."""
        ended = torch.zeros(s.num_envs, dtype=torch.bool)
        if "terminated" in self.functions:
            ended = _bools(self.call("terminated", s, mem), "terminated()", s)
        if "success" in self.functions:
            mem[SUCCEEDED] = _bools(self.call("success", s, mem), "success()", s)
        return ended

    def succeeded(self, mem: Memory, timed_out: torch.Tensor) -> torch.Tensor:
        """(N,) bools: whether an episode that ends on the state that `terminated` last saw is a success."""
        if "success" in self.functions:
            return mem.get(SUCCEEDED, False).clone()
        return timed_out & self.stages.completed(mem) if self.stages else timed_out

    def assist(self, s: State, mem: Memory) -> torch.Tensor:
        """(N, 6): the full helping force and torque on the root, in N and N·m about the world axes."""
        result = self.call("assist", s, mem)
        parts = list(result) if isinstance(result, tuple) and len(result) == 2 else [result]
        for part in parts:
            if not isinstance(part, torch.Tensor) or part.shape != (s.num_envs, 3):
                raise CodeError(
                    f"assist() must return a force of shape (num_envs, 3) = ({s.num_envs}, 3), or a force "
                    f"and a torque of that shape, not {_kind(part)}."
                )
        torque = parts[1] * s.robot.size if len(parts) == 2 else torch.zeros_like(parts[0])
        wrench = torch.cat([parts[0], torque], dim=1).detach().float() * (s.robot.mass * GRAVITY)
        self._require_finite(wrench.T, ["force"] * 3 + ["torque"] * 3, "assist()'s", s)
        return wrench

    def observe(self, s: State, mem: Memory, observation: Array | None = None) -> torch.Tensor:
        """(N, inputs): the extra policy inputs, in the order of `input_sizes`.

        A deployable robot's readings come from the simulator's `observation`, if that is given.
        """
        s = self._sensed.of(s, observation) if s.robot.deployable else s
        inputs: dict[Any, Any] = {}
        if "observe" in self.functions:
            given = self.call("observe", s, mem)
            inputs = given if isinstance(given, dict) and given else {"observe": given}
        elif self.stages:
            self.stages.look(s, mem, self.until)
        if self.stages:
            automatic = self.stages.inputs(s, mem)
            for name in (name for name in automatic if name in inputs):
                raise CodeError(
                    f"STAGES gives the policy the input {name!r}. Remove or rename it in observe()."
                )
            inputs = inputs | automatic
        columns = {}
        for name, value in inputs.items():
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
        self._require_finite(
            joined.T, [name for name, n in sizes.items() for _ in range(n)], "observe() input", s
        )
        return joined

    def check_finite(self) -> None:
        """Of all that it has returned on a device since the last call. Elsewhere each step is checked."""
        results, self._unchecked = self._unchecked, []
        for rows, names, what, time in results:
            if not math.isfinite(rows.sum(dtype=torch.float64)):
                row, env = (~rows.isfinite()).nonzero()[0].tolist()
                raise CodeError(
                    f"{what} {names[row]!r} is {float(rows[row, env])} at {float(time[env]):.2f} s. Look "
                    "for a division by zero, an overflow, or a log, root or acos outside its domain."
                )

    def _require_finite(self, rows: torch.Tensor, names: list[str], what: str, s: State) -> None:
        self._unchecked.append((rows, names, what, s.time))
        if not on_device():
            self.check_finite()

    def _table(self, name: str) -> dict[str, Any]:
        table = self.names.get(name, {})
        if not isinstance(table, dict):
            raise CodeError(f"{name} must be a dict, not {_kind(table)}.")
        return table

    def call(self, function: str, s: State, mem: Memory) -> Any:
        """What one of the file's functions returns, unchecked. `reward` and `observe` move the stages on."""
        if self.stages:
            if function == "reward":
                self.stages.advance(s, mem, self.until)
            elif function == "observe":
                self.stages.look(s, mem, self.until)
            s = StagedState(s, self.stages, mem)
        return self._run(self.names[function], f"{function}()", s, mem)

    def until(self, stage: Stage, s: State, mem: Memory) -> torch.Tensor:
        assert stage.until
        return _bools(self._run(stage.until, stage.title, s, mem), stage.title, s)

    def _run(self, function: Callable[..., Any], title: str, s: State, mem: Memory) -> Any:
        with self._code.blamed(), torch.no_grad():
            result = function(s, self.params, mem)
        if any(isinstance(field, torch.Tensor) and field.is_inference() for field in vars(s).values()):
            raise CodeError(f"{title} uses torch.inference_mode. Remove it: gradients are already off.")
        if modified := s.modified_fields():
            raise CodeError(f"{title} changed s.{modified[0]} in place. It is read-only: use .clone().")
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


def _names_read(nodes: list[ast.AST]) -> set[str]:
    """Adding to a list or a dict is not reading it."""
    filled = {
        node.value
        for node in nodes
        if (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.Attribute) and node.attr in ("append", "extend", "insert", "update"))
    }
    return {
        n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load) and n not in filled
    }


def _reads_stages(nodes: list[ast.AST]) -> bool:
    """Whether the file asks the state for a stage, under whatever name `reward` gives the state."""
    rewards = [node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == "reward"]
    states = {argument.arg for node in rewards for argument in node.args.args[:1]} - {"self"}
    return any(
        isinstance(node, ast.Attribute) and node.attr in READINGS and ast.unparse(node.value) in states
        for node in nodes
    )


def _bools(value: Any, title: str, s: State) -> torch.Tensor:
    if not isinstance(value, torch.Tensor) or value.shape != (s.num_envs,) or value.dtype != torch.bool:
        raise CodeError(f"{title} must return bools of shape ({s.num_envs},), not {_kind(value)}.")
    return value


def _between(value: Any, low: float, high: float) -> bool:
    return isinstance(value, int | float) and low <= value <= high


def _kind(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"a {str(value.dtype).removeprefix('torch.')} tensor of shape {tuple(value.shape)}"
    return f"a {type(value).__name__}" + (f" of {len(value)}" if isinstance(value, dict) else "")
