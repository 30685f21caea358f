"""Configures and builds a task. Isaac Lab allows a process one at a time, so a new one closes the last."""

import importlib
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any

import gymnasium

from p2p.envs.errors import EnvError
from p2p.envs.isaac.install import task_modules
from p2p.envs.isaac.options import Options

NEWTON = "physics=newton_mjwarp"

_launched: list[ExitStack] = []
_open = ExitStack()


def register() -> None:
    for module in ("isaaclab_tasks", *task_modules()):
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise EnvError(f"{module} cannot be imported beside Isaac Lab: {error}.") from error


def configure(id: str, kwargs: Mapping[str, Any], agent: str | None = None) -> tuple[Any, Any]:
    """The task's configuration, and that of the `agent` entry point. On Newton, if the task offers it."""
    register()
    from isaaclab_newton.physics import NewtonCfg
    from isaaclab_tasks.utils.hydra import resolve_task_config

    options = Options.of(kwargs)
    cfg, agent_cfg = resolve_task_config(id, agent, overrides=options.presets)
    if not kwargs.get("physics") and not isinstance(cfg.sim.physics, NewtonCfg):
        with suppress(ValueError):  # it has no such preset
            cfg, agent_cfg = resolve_task_config(id, agent, overrides=[*options.presets, NEWTON])
    override(cfg, kwargs)
    _undecorate(cfg)
    return cfg, agent_cfg


def override(cfg: Any, kwargs: Mapping[str, Any]) -> None:
    for path, value in Options.of(kwargs).values.items():
        _set(cfg, path, value)


def build(id: str, cfg: Any, on_close: Callable[[], None] = lambda: None) -> Any:
    """`on_close` is called just before another task takes this one's place."""
    from isaaclab.app.sim_launcher import launch_simulation, scan

    close()
    if _launched:
        scan(cfg)  # settles what the configuration leaves to the launcher
    else:  # never left: Kit cannot start twice, and its shutdown ends the process
        _launched.append(ExitStack())
        _launched[0].enter_context(launch_simulation(cfg))
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        env = gymnasium.make(id, cfg=cfg).unwrapped
    _open.callback(env.close)
    _open.callback(on_close)
    return env


def close() -> None:
    _open.close()


def walk(cfg: Any) -> Iterator[Any]:
    """Every configuration object within this one."""
    if isinstance(cfg, dict | list | tuple):
        for item in cfg.values() if isinstance(cfg, dict) else cfg:
            yield from walk(item)
    elif hasattr(type(cfg), "__dataclass_fields__"):
        yield cfg
        yield from walk(vars(cfg))


def _set(cfg: Any, path: str, value: Any) -> None:
    for step in path.split("."):
        fields = cfg if isinstance(cfg, dict) else vars(cfg) if next(walk(cfg), None) is cfg else {}
        if step not in fields:
            raise EnvError(f"The task has no setting {path!r}. In place of {step!r}: {', '.join(fields)}.")
        cfg = fields[step]
    fields[step] = tuple(value) if isinstance(value, list) and isinstance(cfg, tuple) else value


def _undecorate(cfg: Any) -> None:
    """Markers, skies and floor materials are large downloads that only an RTX viewport shows."""
    from isaaclab.sim import DomeLightCfg, MdlFileCfg

    for node in list(walk(cfg)):
        if hasattr(node, "debug_vis"):
            node.debug_vis = False
        if isinstance(node, DomeLightCfg):
            node.texture_file = None
        if isinstance(getattr(node, "visual_material", None), MdlFileCfg):
            node.visual_material = None
