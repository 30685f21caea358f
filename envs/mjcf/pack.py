"""Reads a person's model, infers its `Setup` and start poses, and packs both as one MuJoCo archive."""

from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from p2p.envs.conditions import Conditions, Randomisation
from p2p.envs.errors import EnvError, UnknownName
from p2p.envs.mjcf import scene
from p2p.envs.mjcf.anatomy import GENERATED, MjcfAnatomy
from p2p.envs.mjcf.controls import control_range, holding, infer_controls, servo_mask, steady_activations
from p2p.envs.mjcf.deployable import made_deployable, usual_randomisation
from p2p.envs.mjcf.doubts import doubts
from p2p.envs.mjcf.ground import add_terrain
from p2p.envs.mjcf.overrides import GIVEN, HomeTable, Overrides, find_overrides, read_overrides
from p2p.envs.mjcf.scene import (
    SUPPORTING,
    GroundPlacer,
    carrying_joints,
    lowest_point,
    obstacles,
    room_below,
    words,
)
from p2p.envs.mjcf.servos import make_servos
from p2p.envs.mjcf.setup import Keyframe, Setup, StartState, quick_substeps, without_visuals
from p2p.envs.mjcf.urdf import is_urdf, read_urdf
from p2p.envs.mujoco.anatomy import JOINT, within_limits
from p2p.envs.mujoco.model import quiet
from p2p.envs.mujoco.shapes import Shapes
from p2p.envs.mujoco.stock import START_FIELDS
from p2p.envs.robot import DOUBT

MAX_FILE_MB, MAX_BODIES, MAX_ACTUATORS = 200, 250, 100


def read(file: Path, conditions: Conditions) -> mujoco.MjSpec:
    """The model in our conventions, with its `Setup` inside. One that is packed already stays as it is."""
    if not file.is_file():
        raise EnvError(f"The robot {str(file)!r} is not a file. Give the path of its MJCF or URDF file.")
    if file.stat().st_size > MAX_FILE_MB * 1e6:
        raise EnvError(f"The robot {file} is over the limit of {MAX_FILE_MB} MB. Simplify its meshes.")
    toml = None
    try:
        with quiet():
            if is_urdf(file):
                asked = read_overrides(toml := find_overrides(file))
                spec, notes, speeds = _from_urdf(file, asked)
            elif packed := Setup.stored_in(spec := _parse(file)):
                packed.require_made_for(conditions)
                return spec
            else:
                asked, notes, speeds = read_overrides(toml := find_overrides(file)), [], {}
                if asked.base:
                    raise EnvError(f"`base` is for URDF files. {file} states that itself: remove the key.")
            _name_everything(spec)
            # First, since `without_visuals` drops whatever names a thing that is not there.
            _check(spec.compile(), file)
            notes += _adapt(spec, asked, conditions, has_servos=is_urdf(file))
            _infer_setup(spec, asked, conditions, notes, speeds).write_into(spec)
    except EnvError:
        raise
    except UnknownName as error:
        raise EnvError(f"{toml}: {error}") from error
    except (ValueError, mujoco.FatalError) as error:
        cause = " ".join(str(error).split())
        fix = "Mend the file"
        if "opening file" in cause or "not found" in cause:
            fix = "Check that the file is there, and `meshdir` and `texturedir` in <compiler>"
        raise EnvError(f"MuJoCo cannot load {file}: {cause}. {fix}.") from error
    return spec


def pack(spec: mujoco.MjSpec, out: Path) -> None:
    with quiet():
        spec.encode(str(out), spec.compile())
    if out.stat().st_size > MAX_FILE_MB * 1e6:
        raise EnvError(f"With its assets, the robot is over the limit of {MAX_FILE_MB} MB. Simplify them.")


def _parse(file: Path) -> mujoco.MjSpec:
    if file.suffix in (".xml", ".mjz"):
        return mujoco.MjSpec.from_file(str(file))
    if file.suffix.lower() == ".mjz":
        raise EnvError(f"MuJoCo opens an archive only if its name ends in .mjz. Rename {file}.")
    # MuJoCo knows no other ending. In the same folder, the alias finds the same includes and meshes.
    alias = f"{file}.xml"
    return mujoco.MjSpec.from_file(alias, include={alias: file.read_bytes()})


def _from_urdf(file: Path, asked: Overrides) -> tuple[mujoco.MjSpec, list[str], dict[str, float]]:
    """The model, notes on what was added to it, and its joints' speed limits."""
    from p2p.envs.mjcf.rigging import rig, speed_limits  # with SciPy's optimizers

    spec, robot, notes = read_urdf(file)
    _name_everything(spec)
    return spec, notes + rig(spec, robot, asked), speed_limits(robot)


def _name_everything(spec: mujoco.MjSpec) -> None:
    for kind, elements in (
        ("body", spec.bodies),
        ("actuator", spec.actuators),
        (f"{GENERATED}geom", spec.geoms),
        ("joint", spec.joints),
    ):
        for index, element in enumerate(elements):
            element.name = element.name or f"{kind}_{index}"


def _check(model: mujoco.MjModel, file: Path) -> None:
    if not model.nu or not model.nv:
        lack = "actuators" if model.nv else "joints"
        raise EnvError(
            f"{file} has no {lack}, so a policy could move nothing. Give each joint to drive a <motor> or a "
            "<position> in <actuator>, or name the file that includes them."
        )
    if (uneven := np.flatnonzero(model.actuator_ctrlnum != 1)).size:
        raise EnvError(
            f"In {file}, the actuator {model.actuator(uneven[0]).name!r} does not take exactly one control, "
            'as an action needs. Give it one input, such as input="pos".'
        )
    if model.nbody > MAX_BODIES or model.nu > MAX_ACTUATORS:
        raise EnvError(
            f"{file} has {model.nbody} bodies and {model.nu} actuators. The limits are {MAX_BODIES} and "
            f"{MAX_ACTUATORS}: fuse or remove some."
        )


def _adapt(spec: mujoco.MjSpec, asked: Overrides, conditions: Conditions, has_servos: bool) -> list[str]:
    """Changes the model: its heading and floor, its motors and its terrain. Returns notes."""
    model = without_visuals(spec).compile()
    notes = _place(spec, model, root := scene.find_root(model, asked.root), asked)
    servos = not has_servos and (conditions.deployable or asked.stiffness or asked.damping)
    if servos or conditions.terrain:
        anatomy = _standing(spec, asked).anatomy
    if servos:
        notes.append(make_servos(spec, anatomy.home, root, bool(anatomy.feet), asked))
    if conditions.terrain:
        notes.append(add_terrain(spec, anatomy, conditions.terrain, anatomy.size(), asked.terrain_scale))
    return notes


class _Standing(NamedTuple):
    anatomy: MjcfAnatomy
    home: mujoco.MjData
    pose_source: str
    grounded: bool
    terrain: list[str]


def _standing(spec: mujoco.MjSpec, asked: Overrides) -> _Standing:
    """The robot in its home pose, set down on the ground."""
    model = without_visuals(spec).compile()
    root, (home, pose_source) = scene.find_root(model, asked.root), home_pose(model, asked.home)
    placer = GroundPlacer(model, home, root, scene.carrying_joints(model, root))
    grounded = placer.set_down()
    terrain = _terrain(model, home, placer.ground()) if placer.rises else []
    anatomy = MjcfAnatomy(model, model.body(root).name, captured(home), asked.feet, terrain)
    return _Standing(anatomy, home, pose_source, grounded, terrain)


def _infer_setup(
    spec: mujoco.MjSpec, asked: Overrides, conditions: Conditions, notes: list[str], speeds: dict[str, float]
) -> Setup:
    anatomy, home, pose_source, grounded, terrain = _standing(spec, asked)
    model, root = anatomy.model, anatomy.root
    if asked.feet and not anatomy.feet:
        raise EnvError("feet is given, but the root cannot move up and down. Give the root a <freejoint>.")
    if asked.randomise.push and not anatomy.freedoms:
        raise EnvError("randomise.push is given, but the robot's base is fixed. Remove it.")
    names = [*(piece.name for piece in anatomy.pieces), *anatomy.aliases]
    for name in (name for parts in asked.roles.values() for name in parts if name not in names):
        raise UnknownName("part", name, "The model", names)
    given = {role.lower(): [anatomy.aliases.get(n, n) for n in parts] for role, parts in asked.roles.items()}
    if lacking := [role for role in ("torso", "whole_body") if given.get(role) == []]:
        raise EnvError(f"roles.{lacking[0]} is empty, but every robot has one. Name a part, or remove it.")
    controls, estimated = infer_controls(model, anatomy.home, root, bool(anatomy.feet), asked.action_scale)
    substeps = max(round(asked.step_seconds / model.opt.timestep), 1)
    state, home_name = captured(home), home_keyframe(model, asked.home)
    starts = [start_state(model, name, home, root, name == home_name) for name in asked.start.keyframes]
    feet = [anatomy.foot_name(foot) for foot in anatomy.feet]
    kinds = " and ".join(dict.fromkeys(control.kind for control in controls))
    notes = [
        f"Root: {model.body(root).name} ({GIVEN if asked.root else 'inferred'}).",
        f"Feet: {', '.join(feet) or 'none'} ({'inferred' if asked.feet is None else GIVEN}).",
        *notes,
        f"Home pose: {pose_source}.",
        f"Actions: {len(controls)}, setting {kinds} (scales {GIVEN if asked.action_scale else 'inferred'}).",
    ]
    if estimated:
        notes.append(
            f"The model gives no limit for {', '.join(estimated)}: each range is estimated from what it "
            "has to move. To use the real one, give it a ctrlrange."
        )
    if asked.start.keyframes:
        notes.append(f"Episodes start from: {', '.join(asked.start.keyframes)}.")
    usual = usual_randomisation(anatomy) if conditions.deployable else Randomisation()
    randomisation = usual.changed(asked.randomise.model_dump(exclude_none=True))
    if varied := randomisation.in_words():
        when = "and judging" if conditions.deployable else "only"
        notes.append(f"Randomised in training {when}: {', '.join(varied)}.")
    roles = anatomy.task_roles() | given
    notes += [f"{DOUBT} {doubt}" for doubt in doubts(anatomy, roles, state)]
    setup = Setup(
        root=model.body(root).name,
        home=state,
        feet=list(anatomy.named_feet or ()),
        roles=roles,
        controls=controls,
        substeps=substeps,
        quick_substeps=quick_substeps(model, state, controls, substeps) if anatomy.feet else substeps,
        episode_seconds=asked.episode_seconds or (10.0 if anatomy.freedoms else 3.0),
        starts=starts or [StartState(state, grounded)],
        joint_noise=asked.start.joint_noise,
        velocity_noise=asked.start.velocity_noise,
        randomisation=randomisation,
        notes=notes,
        terrain=terrain,
        terrain_kind=conditions.terrain,
    )
    return made_deployable(setup, anatomy, asked, speeds) if conditions.deployable else setup


def _place(spec: mujoco.MjSpec, model: mujoco.MjModel, root: int, asked: Overrides) -> list[str]:
    """Makes the robot face +x, and moves a level floor to z = 0 if it can travel. Returns what was done."""
    data, carrying = home_pose(model, asked.home)[0], scene.carrying_joints(model, root)
    forward, source = (asked.forward, GIVEN) if asked.forward else scene.find_forward(model, data, root)
    turned = "; the scene is turned so that it is +x" * (forward != "+x")
    notes = [f"Forward: the model's {forward} ({source}){turned}."]
    placer = GroundPlacer(model, data, root, carrying)
    grounded = placer.set_down()
    mujoco.mj_kinematics(model, data)
    solid = obstacles(model, root) if placer.falls else np.ones(model.ngeom, bool)
    floor = scene.floor_height(model, data, solid)
    if not (scene.floors(model, data, SUPPORTING) & solid).any() or (placer.falls and not grounded):
        if grounded:  # on a box or a mesh, which the floor must not cut through
            bottoms = data.geom_xpos[:, 2] - Shapes(model).reach(data.geom_xmat)
            height = min(bottoms[placer.ground()].min(initial=0.0), 0.0)
        elif carrying:
            floor = height = min(lowest_point(model, data, root), floor or 0.0, 0.0)
        else:
            height = room_below(model, data, root)
        scene.add_floor(spec, height)
        notes.append("A floor was added.")
    rise = -floor if carrying and floor else 0.0
    if forward != "+x" or rise:
        scene.move_world(spec, model, -scene.HEADINGS[forward], rise)
    return notes


def _terrain(model: mujoco.MjModel, data: mujoco.MjData, ground: list[int]) -> list[str]:
    """The ground's names, unless it is all level planes of which the top one is at z = 0."""
    level = (model.geom_type[ground] == scene.GEOM.mjGEOM_PLANE.value) & (
        data.geom_xmat[ground, 8] > 1 - 1e-9
    )
    flat = level.all() and abs(data.geom_xpos[ground, 2].max(initial=-np.inf)) < 1e-9
    return [] if flat else [model.geom(geom).name for geom in ground]


HOME_WORDS = ("home", "stand", "standing", "default", "init", "initial", "ready", "nominal")
NEARLY_DOWN = 0.02
"""A start keyframe that is more than this many m clear of the ground is meant as a drop."""


def keyframe(model: mujoco.MjModel, name: str) -> int:
    names = [model.key(key).name for key in range(model.nkey)]
    if name not in names:
        raise UnknownName("keyframe", name, "The model", names or ["none"])
    return names.index(name)


def home_keyframe(model: mujoco.MjModel, asked: HomeTable) -> str | None:
    if asked.keyframe is not None:
        return asked.keyframe
    names = [model.key(key).name for key in range(model.nkey)]
    likely = [name for word in HOME_WORDS for name in names if word in words(name)]
    return next(filter(None, likely or names), None)


def home_pose(model: mujoco.MjModel, asked: HomeTable) -> tuple[mujoco.MjData, str]:
    """The state, with controls that hold it, and where it came from."""
    data = mujoco.MjData(model)
    if (chosen := home_keyframe(model, asked)) is not None:
        mujoco.mj_resetDataKeyframe(model, data, keyframe(model, chosen))
    else:
        data.qpos = within_limits(model, model.qpos0, range(model.njnt))
    source = "as the model is drawn" if chosen is None else f"keyframe {chosen!r}"
    # A keyframe's targets may be off its pose, to bear a load. They move with the joints given.
    servos = servo_mask(model)
    if not data.ctrl.any():
        data.ctrl = servos * holding(model, data)
    lead = data.ctrl - servos * holding(model, data)
    lead_act = (data.act - steady_activations(model, data)) * data.act.any()
    simple = {
        model.joint(j).name: j for j in range(model.njnt) if model.jnt_type[j] >= JOINT.mjJNT_SLIDE.value
    }
    for name, value in asked.joints.items():
        if name not in simple:
            raise UnknownName("joint", name, "The model", simple)
        low, high = model.jnt_range[simple[name]]
        if model.jnt_limited[simple[name]] and not low <= value <= high:
            raise EnvError(
                f"home.joints puts {name} at {value:g}, outside {low:.3g} to {high:.3g} (rad or m)."
            )
        data.qpos[model.jnt_qposadr[simple[name]]] = value
    limits = np.array([control_range(model, actuator) for actuator in range(model.nu)])
    data.ctrl = np.clip(lead + servos * holding(model, data), *limits.T)
    data.act = lead_act + steady_activations(model, data)
    return data, source + ", with the joints given" * bool(asked.joints)


def captured(data: mujoco.MjData) -> Keyframe:
    return {name: values.ravel().tolist() for name in START_FIELDS if (values := getattr(data, name)).size}


def start_state(
    model: mujoco.MjModel, name: str, home: mujoco.MjData, root: int, is_home: bool
) -> StartState:
    """A keyframe, out of the ground. If it gives no controls, it has those of the home pose."""
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, keyframe(model, name))
    if not data.ctrl.any():
        data.ctrl = home.ctrl
    if not data.act.any():
        data.act = steady_activations(model, data)
    drawn, placer = data.qpos.copy(), GroundPlacer(model, data, root, carrying_joints(model, root))
    meant_down = is_home or placer.supported(-NEARLY_DOWN) or placer.supported() or placer.depth() > 0
    height, grounded = data.xpos[root, 2], placer.set_down()
    mujoco.mj_kinematics(model, data)
    if not meant_down and data.xpos[root, 2] < height:
        data.qpos, grounded = drawn, False
    return StartState(captured(data), grounded)
