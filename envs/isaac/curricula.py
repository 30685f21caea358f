"""Holds a task's curricula at their end, so that a policy is judged on the task itself.

They advance on the task's own idea of success, which a person's reward never meets, or on a count of steps
that starts at zero in every job.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from p2p.envs.errors import EnvError
from p2p.envs.isaac.loader import walk

LAST_STEP = 10**9
SCHEDULER, TERRAIN = "DifficultyScheduler", "terrain_levels_vel"
# Isaac Lab's terms that follow the count of steps, and its functions that follow a scheduler.
BY_STEPS = ("modify_reward_weight", "gravity_range_linear")
BY_SCHEDULER = ("initial_final_interpolate_fn", "difficulty_interpolate_float")
SETTERS = ("modify_env_param", "modify_term_cfg")


def terms(cfg: Any) -> dict[str, Any]:
    found = getattr(cfg, "curriculum", None)
    named = found if isinstance(found, dict) else getattr(found, "__dict__", {})
    return {name: term for name, term in named.items() if hasattr(term, "func")}


def require_known_end(id: str, cfg: Any) -> None:
    if unknown := [name for name, term in terms(cfg).items() if not _has_known_end(term)]:
        off = ", ".join(f'"curriculum.{name}": null' for name in unknown)
        raise EnvError(
            f"{id} has a curriculum whose end p2p cannot know ({', '.join(unknown)}), so a policy might be "
            f"judged on its easy start. Switch that off with --env-kwargs '{{{off}}}', and set there what it "
            "changes to the values to judge by."
        )


def move_to_end(cfg: Any, training: bool) -> None:
    """Before the task is built. Training also keeps the easier terrain and starts, to learn from."""
    for term in terms(cfg).values():
        if _name(term.func) == SCHEDULER:
            top = max(term.params.get("max_difficulty", 1), 1)
            term.params |= dict.fromkeys(("init_difficulty", "min_difficulty", "max_difficulty"), top)
        elif _name(term.func) == TERRAIN:
            term.func, term.params = _choose_terrain, {"hardest": not training}
    for node in list(walk(cfg)):
        if _name(getattr(node, "func", None)) == "conditional_reset":
            node.params["success_monitor"] = None  # it favours the starts where the task's own reward is won
        if not training:
            _drop_easy_starts(node)


def hold_at_end(env: Any) -> None:
    """Once it is built, and before its first reset."""
    env.common_step_counter = LAST_STEP
    for scheduler in stateful_terms(env).values():
        if _name(type(scheduler)) == SCHEDULER:  # it would start from 0, whatever its levels
            # Isaac Lab has two of this name. One keeps a float, and the other a tensor.
            scheduler.difficulty_frac = 1.0 if hasattr(scheduler, "current_difficulties") else torch.ones(())


def stateful_terms(env: Any) -> dict[str, Any]:
    if not (manager := getattr(env, "curriculum_manager", None)):
        return {}
    pairs = zip(manager.active_terms, manager._term_cfgs, strict=True)
    return {name: term.func for name, term in pairs if hasattr(term.func, "reset")}


def _name(func: Any) -> str:
    """Of one of Isaac Lab's own, which a configuration may hold as text. Empty for anyone else's."""
    if isinstance(func, str):
        module, _, name = str(func).partition(":")
    else:
        module, name = getattr(func, "__module__", ""), getattr(func, "__name__", "")
    return name if module.partition(".")[0] in ("isaaclab", "isaaclab_tasks") else ""


def _has_known_end(term: Any) -> bool:
    if (name := _name(term.func)) not in SETTERS:
        return name in (SCHEDULER, TERRAIN, *BY_STEPS)
    modify = term.params["modify_fn"]
    return _name(modify) in BY_SCHEDULER or _settles(modify, term.params.get("modify_params") or {})


def _settles(modify: Callable[..., Any], params: dict[str, Any]) -> bool:
    """Whether, from the count of steps alone, it comes to one value and stays there."""
    from isaaclab.envs.mdp import modify_env_param

    envs = (SimpleNamespace(common_step_counter=n, device="cpu") for n in (LAST_STEP, 2 * LAST_STEP + 1))
    old = object()
    try:
        late, later = (modify(env, slice(None), old, **params) for env in envs)
    except Exception:  # noqa: BLE001 - it is anyone's code, and needs more than the count
        return False
    return late is not old and late is not modify_env_param.NO_CHANGE and repr(late) == repr(later)


def _choose_terrain(env: Any, env_ids: Tensor | slice, hardest: bool) -> None:
    """The kind of ground is drawn too, or a job with few envs would meet only a few kinds."""
    terrain = env.scene.terrain
    if terrain.terrain_origins is None:
        return
    (rows, columns, _), shape = terrain.terrain_origins.shape, terrain.terrain_levels[env_ids].shape
    lowest = rows - 1 if hardest and terrain.cfg.terrain_generator.curriculum else 0  # else in no order
    terrain.terrain_levels[env_ids] = levels = torch.randint(lowest, rows, shape, device=env.device)
    terrain.terrain_types[env_ids] = kinds = torch.randint(columns, shape, device=env.device)
    terrain.env_origins[env_ids] = terrain.terrain_origins[levels, kinds]


def _drop_easy_starts(node: Any) -> None:
    """Curricula outside the manager, which start some episodes with the work partly done."""
    name = _name(getattr(node, "func", None))
    if name in ("reset_to_target", "reset_to_grasp"):  # the object in the hand
        node.params["probability"] = 0.0
    elif name == "TermChoice":  # the parts assembled
        choices = node.params["terms"]
        node.params["terms"] = {key: choices[key] for key in choices if "assembled" not in key} or choices
    elif _name(type(node)) == "LetterTypingCommandCfg":  # the word partly typed
        node.reset.enabled = False
    elif hasattr(node, "if_sbc"):  # the plug partly inserted
        node.if_sbc = False
