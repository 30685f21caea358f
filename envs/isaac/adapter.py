"""Hooks into a built task, manager-based or direct, to step it without auto-reset."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from p2p.envs.isaac import curricula

# A reset computes all observations again, which must not advance the other envs' histories.
_HISTORIES = ("_group_obs_term_history_buffer", "_group_obs_term_delay_buffer")


class TaskAdapter:
    """After `step`, every env is still in the state that it reached, terminal or not."""

    def __init__(self, env: Any, groups: list[str], stock: bool = False) -> None:
        self.env, self._groups, self.managed = env, groups, hasattr(env, "reward_manager")
        self._reset_idx, env._reset_idx = env._reset_idx, lambda ids: None
        self._histories: dict[str, Any] = {}
        if not self.managed:
            # Its reward still runs, because direct tasks move goals and update their own state there.
            env._reset_envs_from_buffer = lambda: env.episode_length_buf[:0]
        elif not stock:
            nothing = torch.zeros(env.num_envs, device=env.device)
            env.reward_manager.compute = lambda dt: nothing

    def step(self, action: Tensor) -> Tensor:
        """Returns the observation."""
        self._keep_histories()
        return self._flat(self.env.step(action)[0])

    def reset(self, ids: Tensor) -> None:
        """`observe` must follow."""
        if self.managed:
            vars(self.env.observation_manager).update(self._histories)
        self._reset_idx(ids.int())

    def observe(self, moved: bool = False) -> Tensor:
        """`moved`: states were written from outside."""
        if self.managed:
            self._keep_histories()
            return self._flat(self.env.observation_manager.compute(update_history=True))
        if moved:
            self.env._get_dones()  # where direct tasks refresh what they observe
        return self._flat(self.env._compute_observations())

    def outcome(self) -> tuple[dict[str, Tensor], Tensor]:
        """The task's own reward for the last step, by term, and its own termination."""
        env = self.env
        if not self.managed:
            return {"task": env.reward_buf}, env.reset_terminated
        manager = env.reward_manager
        paid = (manager._step_reward * env.step_dt).T
        return dict(zip(manager.active_terms, paid, strict=True)), env.reset_terminated

    def commands(self) -> dict[str, Tensor]:
        if self.managed:
            manager = self.env.command_manager
            return {name: manager.get_command(name) for name in manager.active_terms}
        found = getattr(self.env, "_commands", None)  # the name in NVIDIA's direct tasks
        return {"command": found} if isinstance(found, Tensor) else {}

    def env_tensors(self) -> dict[str, Tensor]:
        """The task's own per-env tensors: clocks, last actions, goals, levels of difficulty."""
        return {
            f"{owner}/{name}": value
            for owner, holder in self._holders()
            for name, value in vars(holder).items()
            if isinstance(value, Tensor) and value.shape[:1] == (self.env.num_envs,) and value.is_contiguous()
        }

    def _holders(self) -> Iterator[tuple[str, Any]]:
        env = self.env
        yield "env", env
        if env.scene.terrain:
            yield "terrain", env.scene.terrain
        if self.managed:
            yield "actions", env.action_manager
            yield from ((f"curriculum.{name}", term) for name, term in curricula.stateful_terms(env).items())
            for kind, manager in (("action", env.action_manager), ("command", env.command_manager)):
                yield from ((f"{kind}.{name}", manager.get_term(name)) for name in manager.active_terms)
            for name in env.reward_manager.active_terms:
                if hasattr(term := env.reward_manager.get_term_cfg(name).func, "reset"):
                    yield f"reward.{name}", term
        else:  # a direct task may borrow an action term, whose smoothing has a memory
            yield from ((name, term) for name, term in vars(env).items() if hasattr(term, "process_actions"))

    def _keep_histories(self) -> None:
        if self.managed:
            self._histories = {
                name: deepcopy(vars(self.env.observation_manager)[name]) for name in _HISTORIES
            }

    def _flat(self, observation: dict[str, Any]) -> Tensor:
        terms = tree_leaves([observation[group] for group in self._groups])
        return torch.cat([term.reshape(len(term), -1).float() for term in terms], dim=1)
