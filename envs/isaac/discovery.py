"""Reads Isaac Lab's registry, and says of each task what keeps p2p from driving it."""

from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

import gymnasium

from p2p.envs.isaac.building import configure, register, walk
from p2p.envs.isaac.tasks import Task

# By class name, so that a back end which is not installed need not be imported.
_SOFT = ("DeformableObjectCfg", "CableObjectCfg", "MPMObjectCfg")


def discover() -> list[Task]:
    register()
    ids = [spec.id for spec in gymnasium.registry.values() if "env_cfg_entry_point" in spec.kwargs]
    # A retired id is only another name for a task in this list.
    return [_examine(id) for id in sorted(ids) if "deprecated" not in gymnasium.spec(id).kwargs]


def _examine(id: str) -> Task:
    try:
        cfg, _ = configure(id, {})
        kinds = _kinds(cfg)
        workflow = "manager-based" if "ManagerBasedEnvCfg" in kinds else "direct"
        if not (problem := obstacle(cfg)) and isinstance(entry := gymnasium.spec(id).entry_point, str):
            resolve_name(entry)
        return Task(id, workflow, problem)
    except ModuleNotFoundError as error:
        return Task(id, "", f"needs the Python package {error.name}, which Isaac Lab's interpreter lacks")
    except Exception as error:  # noqa: BLE001 - a task is anyone's code, and its error is what is listed
        first = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        return Task(id, "", f"cannot be configured: {type(error).__name__}: {first}")


def obstacle(cfg: Any) -> str:
    """As far as the configuration shows. Empty if there is none."""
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
    physics = _kinds(cfg.sim.physics)
    if (
        "NewtonCfg" in physics
        or find_spec("isaacsim")
        or (find_spec("ovphysx") and "PhysxCfg" not in physics)
    ):
        return ""
    return "runs only on PhysX, which Isaac Lab's interpreter lacks"


def _kinds(node: Any) -> set[str]:
    return {kind.__name__ for kind in type(node).__mro__}


def _continuous(space: Any) -> bool:
    from isaaclab.envs.utils.spaces import spec_to_gym_space

    space = spec_to_gym_space(space)
    return isinstance(space, gymnasium.spaces.Box) and len(space.shape) == 1
