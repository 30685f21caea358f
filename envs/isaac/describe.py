"""Builds a task once and describes it: its `Robot`, its actions, its terminations and its `Layout`."""

import inspect
import re
import textwrap
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np

from p2p.envs.hands import hand_roles
from p2p.envs.isaac import curricula, ppo_settings
from p2p.envs.isaac.actions import ActionProbe
from p2p.envs.isaac.adapter import TaskAdapter
from p2p.envs.isaac.anatomy import SceneAnatomy, body_ids, is_free, triple, variant_count
from p2p.envs.isaac.loader import walk
from p2p.envs.isaac.scene_camera import CameraScene
from p2p.envs.isaac.stand_ins import MARK
from p2p.envs.isaac.tasks import Layout, TaskInfo
from p2p.envs.isaac.terrain import terrain_shapes
from p2p.envs.robot import FLOOR, MOST_OBJECTS, OTHERS, ROBOT, Command, Joint, Part, Robot
from p2p.envs.shot import Shot

FREEDOMS = ("x", "y", "z", "roll", "pitch", "yaw")


def describe(id: str, kwargs: Mapping[str, Any]) -> TaskInfo:
    view = CameraScene(id, kwargs, Shot(size=(64, 48)))
    library, own_envs, agent_cfg = ppo_settings.own_settings(id, kwargs)
    env, groups = view.env, ppo_settings.observation_groups(agent_cfg)
    anatomy, adapter = SceneAnatomy(env, view.robot), TaskAdapter(env, groups)
    joints, parts, feet = anatomy.joints(view.robot), anatomy.parts(), anatomy.feet()
    object_joints = [joint for name in anatomy.assets[1:] for joint in anatomy.joints(name)]
    loose = _loose(anatomy)
    belongs = _things(anatomy, {*loose, *(joint.moves for joint in object_joints)})
    things = tuple(dict.fromkeys([FLOOR, *belongs]))
    targets = _targets(adapter, anatomy)
    actions = ActionProbe(adapter, anatomy, joints)
    driven = actions.driven
    root = _root(anatomy, joints, driven)
    moving = [body for body in anatomy.own if root in anatomy.lineage(body)]
    boxes = np.concatenate([anatomy.box(body) for body in moving])
    freedoms, stand_in = FREEDOMS if anatomy.floats else (), _stand_in(view)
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
        actuators=tuple(actions.actuators),
        roles=_roles(
            anatomy, root, moving, [j for i, j in enumerate(joints) if i not in driven], targets, adapter
        ),
        aliases={},
        objects=tuple(part.name for part in (*parts[len(anatomy.own) :], *targets)),
        observation=_observation(adapter, groups),
        notes=(*_notes(adapter, anatomy, stand_in), *actions.notes),
        on_terrain=bool(terrain_shapes(env)),
        gravity=0.0 - float(env.cfg.sim.gravity[2]),
        commands=_commands(adapter, [part.name for part in targets]),
        agent=ppo_settings.read_agent(library, own_envs, agent_cfg, kwargs, len(freedoms) + len(joints)),
        fields=(
            *["pair_force"] * bool(anatomy.assets[1:]),
            *["object_joint_pos", "object_joint_vel"] * bool(object_joints),
        ),
        things=things if anatomy.assets[1:] else (),
        object_joints=tuple(object_joints),
        loose=tuple(loose),
    )
    hands = {role: tuple(names) for role, names in hand_roles(robot, {}).items()}
    tip = {"tip": hands["palms"][:1]} if hands and not anatomy.floats else {}
    robot = replace(robot, roles=robot.roles | hands | (tip | robot.roles))
    layout = Layout(
        assets=anatomy.assets,
        things=[things.index(name) for name in belongs],
        targets=[part.name for part in targets],
        root=root,
        home=anatomy.turn.as_quat(scalar_first=True).tolist(),
        floor=anatomy.floor,
        groups=groups,
    )
    return TaskInfo(id, dict(kwargs), robot, layout, stand_in)


def _root(anatomy: SceneAnatomy, joints: list[Joint], driven: set[int]) -> int:
    """A cart on a fixed rail is the root, as it is in Gymnasium's pendulums."""
    on_a_rail = not anatomy.floats and joints[0].kind == "slide" and driven == {0}
    return anatomy.names.index(joints[0].moves) if on_a_rail else 0


def _targets(adapter: TaskAdapter, anatomy: SceneAnatomy) -> list[Part]:
    """A pose that the task commands is a place in the scene, like any other."""
    return [
        Part(name, "site", "", triple(anatomy.pos[0] + anatomy.turn[0].apply(pose[0, :3].numpy())), False)
        for name, pose in adapter.commands().items()
        if adapter.managed and hasattr(adapter.env.command_manager.get_term(name), "pose_command_b")
    ]


def _roles(
    anatomy: SceneAnatomy,
    root: int,
    moving: list[int],
    passive: list[Joint],
    targets: list[Part],
    adapter: TaskAdapter,
) -> dict[str, tuple[str, ...]]:
    names, feet, scene = anatomy.names, anatomy.feet(), anatomy.env.scene
    offsets = anatomy.centres[feet] - anatomy.centres[feet].mean(0) if feet else np.zeros((0, 3))
    sides = {"front": offsets[:, 0], "back": -offsets[:, 0], "left": offsets[:, 1], "right": -offsets[:, 1]}
    own = [names[body] for body in moving]
    aimed = [adapter.env.command_manager.get_term(target.name).cfg.body_name for target in targets[:1]]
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


def _loose(anatomy: SceneAnatomy) -> list[str]:
    """The top body of each object that is free to move."""
    assets = [anatomy.env.scene[name] for name in anatomy.assets]
    firsts = np.cumsum([asset.num_bodies for asset in assets[:-1]])
    pairs = zip(firsts, assets[1:], strict=True)
    return [anatomy.names[first] for first, asset in pairs if is_free(asset) and not _kinematic(asset)]


def _things(anatomy: SceneAnatomy, moving: set[str]) -> list[str]:
    """For each body, the name of its thing. Bodies with no joint between them are one."""
    lineages = [
        [anatomy.names[each] for each in anatomy.lineage(body)]
        for body in range(len(anatomy.own), len(anatomy.names))
    ]
    tops = [next((name for name in lineage if name in moving), lineage[-1]) for lineage in lineages]
    named = sorted(dict.fromkeys(tops), key=lambda top: top not in moving)[:MOST_OBJECTS]
    return [ROBOT] * len(anatomy.own) + [top if top in named else OTHERS for top in tops]


def _kinematic(asset: Any) -> bool:
    """Tables and fixtures are rigid objects too."""
    return any(getattr(node, "kinematic_enabled", False) for node in walk(asset.cfg))


MOST_CODE = 2000
"""Characters of a direct task's termination code that are shown to the author of a reward."""


def _stand_in(view: CameraScene) -> str:
    marks = (prim.GetCustomDataByKey(MARK) for prim in view.env.sim.stage.Traverse())
    return " and ".join(dict.fromkeys(filter(None, marks)))


def _observation(adapter: TaskAdapter, groups: list[str]) -> str:
    size = adapter.observe().shape[1]
    if not adapter.managed:
        return f"the task's own {size} numbers"
    terms = [term for group in groups for term in adapter.env.observation_manager.active_terms[group]]
    return f"the task's own {size} numbers: {', '.join(terms)}"


def _commands(adapter: TaskAdapter, poses: list[str]) -> tuple[Command, ...]:
    def meaning(name: str) -> str:
        if name in poses:
            return "A pose in the frame of the robot's base: a position in m, then a wxyz quaternion."
        term = adapter.env.command_manager.get_term(name) if adapter.managed else None
        return _summary(type(term).command) if term else "As the task observes it."

    return tuple(Command(name, rows[0].numel(), meaning(name)) for name, rows in adapter.commands().items())


def _notes(adapter: TaskAdapter, anatomy: SceneAnatomy, stand_in: str) -> tuple[str, ...]:
    env, workflow = adapter.env, "manager-based" if adapter.managed else "direct"
    lines = [
        f"It is a {workflow} task of Isaac Lab {version('isaaclab')}, "
        f"on {type(env.cfg.sim.physics).__name__.removesuffix('Cfg')} physics."
    ]
    if stand_in:
        lines.append(f"Its model is a stand-in, {stand_in}, and not the task's own asset.")
    if anatomy.floats:
        lines.append("Its observation may lack its heading. If the reward depends on that, observe s.yaw.")
    if (count := variant_count(env)) > 1:
        lines.append(
            f"Its episodes differ in their assets, with {count} sets. The sizes below are of the first."
        )
    if weightless := _weightless(anatomy):
        lines.append(f"The task cancels gravity on {', '.join(weightless)}.")
    if schedules := curricula.terms(env.cfg):
        lines.append(f"Its curriculum is held at its end, the hardest: {', '.join(schedules)}.")
    ends = _managed_ends(env) if adapter.managed else _direct_ends(env)
    return (
        *lines,
        "The task's own terminations apply only with its stock reward. With any other, "
        f"only `terminated` and the time limit end an episode. Its own are:\n{textwrap.indent(ends, '  ')}",
    )


def _weightless(anatomy: SceneAnatomy) -> list[str]:
    """Tasks with a controller in task space do this, as a real arm's own controller does."""
    options = getattr(anatomy.env.sim.physics_manager.get_model(), "mujoco", None)
    if not options or not hasattr(options, "gravcomp"):
        return []
    shares = options.gravcomp.numpy()[body_ids(anatomy.env, anatomy.assets)[0]]
    return [name for name, share in zip(anatomy.names, shares, strict=True) if share]


def _managed_ends(env: Any) -> str:
    manager = env.termination_manager
    terms = {name: manager.get_term_cfg(name) for name in manager.active_terms}
    lines = [
        f"{name}: {_summary(term.func)} {', '.join(f'{key}={_shown(v)}' for key, v in term.params.items())}"
        for name, term in terms.items()
        if not term.time_out
    ]
    return "\n".join(line.rstrip() for line in lines) or "none but its time limit"


def _direct_ends(env: Any) -> str:
    """Its code, with the settings that it reads."""
    code = textwrap.dedent(inspect.getsource(type(env)._get_dones))[:MOST_CODE]
    names = dict.fromkeys(re.findall(r"self\.cfg\.(\w+)", code))
    values = [f"cfg.{name} = {_shown(getattr(env.cfg, name, None))}" for name in names]
    return "\n".join([*filter(str.strip, code.splitlines()), *values])


def _summary(code: Any) -> str:
    return " ".join((inspect.getdoc(code) or "").partition("\n\n")[0].split())


def _shown(value: Any) -> str:
    if hasattr(value, "joint_names") and hasattr(value, "body_names"):  # a choice among a scene's entities
        return str(value.joint_names or value.body_names or value.name)
    return str(value)[:200]
