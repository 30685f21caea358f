"""Generates a task's dossier: the simulator-neutral `Robot`, and where its parts are in the scene."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from p2p.envs.isaac import agents, words
from p2p.envs.isaac.actions import try_actions
from p2p.envs.isaac.anatomy import Anatomy, triple
from p2p.envs.isaac.building import walk
from p2p.envs.isaac.driver import Driver
from p2p.envs.isaac.stage import Stage
from p2p.envs.isaac.task_info import Layout, TaskInfo
from p2p.envs.robot import Joint, Part, Robot
from p2p.envs.shot import Shot

FREEDOMS = ("x", "y", "z", "roll", "pitch", "yaw")


def describe(id: str, kwargs: Mapping[str, Any]) -> TaskInfo:
    stage = Stage(id, kwargs, Shot(size=(64, 48)))
    library, own_envs, agent_cfg = agents.own_settings(id, kwargs)
    env, groups = stage.env, agents.observation_groups(agent_cfg)
    anatomy, driver = Anatomy(env, stage.model, stage.robot), Driver(env, groups)
    joints, parts, feet = anatomy.joints(), anatomy.parts(), anatomy.feet()
    targets = _targets(driver, anatomy)
    actuators, driven = try_actions(driver, anatomy, joints)
    root = _root(anatomy, joints, driven)
    moving = [body for body in anatomy.own if root in anatomy.lineage(body)]
    boxes = np.concatenate([anatomy.box(body) for body in moving])
    freedoms, stand_in = FREEDOMS if anatomy.floats else (), words.stand_in(stage)
    robot = Robot(
        id=id,
        dt=round(env.step_dt, 9),
        episode_seconds=float(env.max_episode_length_s),
        mass=float(anatomy.robot.data.body_mass.torch[0, moving].sum()),
        standing_height=round(float(anatomy.pos[root, 2] - anatomy.floor), 3) if feet else 0.0,
        size=round(float(np.ptp(boxes, axis=0).max()), 3),
        freedoms=freedoms,
        swims=False,
        starts_upright=True,
        parts=(*parts, *targets),
        joints=tuple(joints),
        actuators=tuple(actuators),
        roles=_roles(
            anatomy, root, moving, [j for i, j in enumerate(joints) if i not in driven], targets, driver
        ),
        aliases={},
        objects=tuple(part.name for part in (*parts[len(anatomy.own) :], *targets)),
        observation=words.observation(driver, groups),
        notes=words.notes(driver, stand_in),
        commands=words.commands(driver, [part.name for part in targets]),
        agent=agents.read_agent(library, own_envs, agent_cfg, kwargs, len(freedoms) + len(joints)),
    )
    widest = max(1, *map(len, anatomy.hulls))  # a hull is padded by repeating balls, which changes no extent
    layout = Layout(
        assets=anatomy.assets,
        contact_paths=anatomy.contact_paths,
        targets=[part.name for part in targets],
        root=root,
        home=anatomy.turn.as_quat(scalar_first=True).tolist(),
        hulls=[np.resize(hull if len(hull) else 0.0, (widest, 4)).tolist() for hull in anatomy.hulls],
        floor=anatomy.floor,
        groups=groups,
    )
    return TaskInfo(id, dict(kwargs), robot, layout, stand_in)


def _root(anatomy: Anatomy, joints: list[Joint], driven: set[int]) -> int:
    """A cart on a fixed rail is the root, as it is in Gymnasium's pendulums."""
    on_a_rail = not anatomy.floats and joints[0].kind == "slide" and driven == {0}
    return anatomy.names.index(joints[0].moves) if on_a_rail else 0


def _targets(driver: Driver, anatomy: Anatomy) -> list[Part]:
    """A pose that the task commands is a place in the scene, like any other."""
    return [
        Part(name, "site", "", triple(anatomy.pos[0] + anatomy.turn[0].apply(pose[0, :3].numpy())), False)
        for name, pose in driver.commands().items()
        if driver.managed and hasattr(driver.env.command_manager.get_term(name), "pose_command_b")
    ]


def _roles(
    anatomy: Anatomy, root: int, moving: list[int], passive: list[Joint], targets: list[Part], driver: Driver
) -> dict[str, tuple[str, ...]]:
    names, feet, scene = anatomy.names, anatomy.feet(), anatomy.env.scene
    offsets = anatomy.centres[feet] - anatomy.centres[feet].mean(0) if feet else np.zeros((0, 3))
    sides = {"front": offsets[:, 0], "back": -offsets[:, 0], "left": offsets[:, 1], "right": -offsets[:, 1]}
    own = [names[body] for body in moving]
    aimed = [driver.env.command_manager.get_term(target.name).cfg.body_name for target in targets[:1]]
    roles = {
        "torso": [names[root]],
        "head": [name for name in own if "head" in name.lower().split("_")],
        "hands": [name for name in own if "hand" in name.lower().split("_")],
        "feet": [names[foot] for foot in feet],
        **{
            f"{side}_feet": [names[f] for f in np.array(feet, int)[far > 0.02]] for side, far in sides.items()
        },
        "non_feet": [names[body] for body in moving if feet and body not in feet],
        "poles": [joint.moves for joint in passive if root and joint.kind == "hinge"],
        "tip": [name for body in aimed for name in anatomy.robot.find_bodies(body)[1][:1]],
        "target": [target.name for target in targets[:1]],
        "load": [name for name in scene.rigid_objects if not _kinematic(scene[name])][:1],
        "whole_body": own,
    }
    return {role: tuple(members) for role, members in roles.items() if members}


def _kinematic(asset: Any) -> bool:
    """Tables and fixtures are rigid objects too."""
    return any(getattr(node, "kinematic_enabled", False) for node in walk(asset.cfg))
