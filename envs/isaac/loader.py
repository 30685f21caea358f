"""Lists, configures and builds Isaac Lab's tasks. A process holds one at a time, so each closes the last."""

import importlib
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

import gymnasium

from p2p.envs.errors import EnvError
from p2p.envs.isaac.install import task_modules
from p2p.envs.isaac.tasks import NOT_PHYSX, RegisteredTask, TaskOptions

NEWTON = "physics=newton_mjwarp"
LACKING = "needs the Python package {}, which Isaac Lab's interpreter lacks"
BODY_RANDOMISERS = ("randomize_rigid_body_mass", "randomize_rigid_body_com")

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

    options = TaskOptions.of(kwargs)
    cfg, agent_cfg = resolve_task_config(id, agent, overrides=options.presets)
    if not kwargs.get("physics") and not isinstance(cfg.sim.physics, NewtonCfg):
        with suppress(ValueError):  # it has no such preset
            cfg, agent_cfg = resolve_task_config(id, agent, overrides=[*options.presets, NEWTON])
    override(cfg, kwargs)
    _drop_visuals(cfg)
    return cfg, agent_cfg


def override(cfg: Any, kwargs: Mapping[str, Any]) -> None:
    for path, value in TaskOptions.of(kwargs).values.items():
        _set(cfg, path, value)


def build(id: str, cfg: Any, on_close: Callable[[], None] = lambda: None) -> Any:
    """`on_close` is called just before another task takes this one's place."""
    from isaaclab.app.sim_launcher import launch_simulation, scan

    close()
    if _launched:
        scan(cfg)  # settles what the configuration leaves to the launcher
    else:  # never left: it starts once in a process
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


def drop_body_randomisers(cfg: Any) -> None:
    """Leaves the masses and their centres as the asset has them."""
    for name, event in vars(cfg.events).items() if cfg.events else ():
        if any(kind in str(getattr(event, "func", "")) for kind in BODY_RANDOMISERS):
            setattr(cfg.events, name, None)


def _set(cfg: Any, path: str, value: Any) -> None:
    for step in path.split("."):
        fields = cfg if isinstance(cfg, dict) else vars(cfg) if next(walk(cfg), None) is cfg else {}
        if step not in fields:
            raise EnvError(f"The task has no setting {path!r}. In place of {step!r}: {', '.join(fields)}.")
        cfg = fields[step]
    fields[step] = tuple(value) if isinstance(value, list) and isinstance(cfg, tuple) else value


def _drop_visuals(cfg: Any) -> None:
    """Markers, skies and floor materials are large downloads that only an RTX viewport shows."""
    from isaaclab.sim import DomeLightCfg, MdlFileCfg

    for node in list(walk(cfg)):
        if hasattr(node, "debug_vis"):
            node.debug_vis = False
        if isinstance(node, DomeLightCfg):
            node.texture_file = None
        if isinstance(getattr(node, "visual_material", None), MdlFileCfg):
            node.visual_material = None


# By class name, so that a back end which is not installed need not be imported.
_SOFT = ("DeformableObjectCfg", "CableObjectCfg", "MPMObjectCfg")


def discover() -> list[RegisteredTask]:
    """Isaac Lab's registry, with what keeps p2p from driving each task."""
    register()
    ids = [spec.id for spec in gymnasium.registry.values() if "env_cfg_entry_point" in spec.kwargs]
    # A retired id is only another name for a task in this list.
    return [_examine(id) for id in sorted(ids) if "deprecated" not in gymnasium.spec(id).kwargs]


def _examine(id: str) -> RegisteredTask:
    try:
        cfg, _ = configure(id, {})
        kinds = _kinds(cfg)
        workflow = "manager-based" if "ManagerBasedEnvCfg" in kinds else "direct"
        if not (problem := obstacle(cfg)) and isinstance(entry := gymnasium.spec(id).entry_point, str):
            resolve_name(entry)
        return RegisteredTask(id, workflow, problem)
    except Exception as error:  # noqa: BLE001 - a task is anyone's code, and its error is what is listed
        if isinstance(cause := error.__cause__ or error, ModuleNotFoundError):
            return RegisteredTask(id, "", LACKING.format(cause.name))
        first = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        return RegisteredTask(id, "", f"cannot be configured: {type(error).__name__}: {first}")


def obstacle(cfg: Any) -> str:
    """Why p2p cannot drive a task, as far as its configuration shows. Empty if it can."""
    own, within = _kinds(cfg), {kind for node in walk(cfg) for kind in _kinds(node)}
    if "DirectMARLEnvCfg" in own:
        return "has several agents, and p2p trains one policy"
    if not own & {"ManagerBasedRLEnvCfg", "DirectRLEnvCfg"}:
        return "is not a reinforcement learning task"
    if within & {"CameraCfg", "RayCasterCameraCfg"}:
        return "observes through a camera, and p2p's policies read only vectors"
    if within.intersection(_SOFT):
        return "has cloth, cables, particles or soft bodies, and p2p's State holds only rigid ones"
    if "ArticulationCfg" not in within:
        return "has no articulated robot in its configuration"
    if "DirectRLEnvCfg" in own and not _continuous(cfg.action_space):
        return "has discrete or nested actions, and p2p's policies give a vector of real numbers"
    if "NewtonCfg" not in _kinds(cfg.sim.physics):
        return f"runs only on PhysX, {NOT_PHYSX}"
    if "SurfaceGripperCfg" in within:
        return "has a suction gripper, which only PhysX simulates"
    if "RmpFlowControllerCfg" in within and not find_spec("lula") and not find_spec("isaacsim"):
        return LACKING.format("lula")
    return ""


def _kinds(node: Any) -> set[str]:
    return {kind.__name__ for kind in type(node).__mro__}


def _continuous(space: Any) -> bool:
    from isaaclab.envs.utils.spaces import spec_to_gym_space

    space = spec_to_gym_space(space)
    return isinstance(space, gymnasium.spaces.Box) and len(space.shape) == 1
