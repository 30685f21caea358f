"""Reads a person's model, infers its `Setup` and start poses, and packs both as one MuJoCo archive."""

import copy
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from p2p.envs.conditions import Conditions, Randomisation
from p2p.envs.errors import EnvError, UnknownName
from p2p.envs.mjcf import scene
from p2p.envs.mjcf.anatomy import MjcfAnatomy, name_unnamed
from p2p.envs.mjcf.controls import infer_controls
from p2p.envs.mjcf.deployable import made_deployable, usual_randomisation
from p2p.envs.mjcf.doubts import doubts
from p2p.envs.mjcf.end_effector import has_servos, tips_to_drive
from p2p.envs.mjcf.ground import add_terrain
from p2p.envs.mjcf.keyframes import captured, home_keyframe, home_pose, start_state
from p2p.envs.mjcf.overrides import Overrides, find_overrides, read_overrides
from p2p.envs.mjcf.placement import ObjectPlacer, centred, make_movable, placements, put
from p2p.envs.mjcf.roles import add_grasp_points, driven_names, task_roles, with_roles
from p2p.envs.mjcf.scene import (
    SUPPORTING,
    GroundPlacer,
    lowest_point,
    obstacles,
    room_below,
)
from p2p.envs.mjcf.servos import make_servos
from p2p.envs.mjcf.setup import GIVEN, Placement, Setup, StartState, quick_substeps, without_visuals
from p2p.envs.mjcf.urdf import is_urdf, read_urdf
from p2p.envs.mujoco.model import describe_body, quiet
from p2p.envs.mujoco.shapes import Shapes
from p2p.envs.robot import DOUBT, Robot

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
            if urdf := is_urdf(file):
                asked = read_overrides(toml := find_overrides(file))
                spec, notes, speeds = _from_urdf(file, asked)
            elif packed := Setup.stored_in(spec := _parse(file)):
                packed.require_made_for(conditions)
                return spec
            else:
                asked, notes, speeds = read_overrides(toml := find_overrides(file)), [], {}
                if asked.base:
                    raise EnvError(f"`base` is for URDF files. {file} states that itself: remove the key.")
                name_unnamed(spec)
            # First, since `without_visuals` drops whatever names a thing that is not there.
            _check(spec.compile(), file)
            notes += _adapt(spec, asked, conditions, rigged=urdf)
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
    name_unnamed(spec)
    return spec, notes + rig(spec, robot, asked), speed_limits(robot)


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


def _adapt(spec: mujoco.MjSpec, asked: Overrides, conditions: Conditions, rigged: bool) -> list[str]:
    """Changes the model: its heading and floor, its motors, its objects and its terrain. Returns notes."""
    make_movable(spec, without_visuals(spec).compile(), list(asked.place))
    model = without_visuals(spec).compile()
    notes = _place(spec, model, scene.find_root(model, asked.root), asked)
    anatomy = _standing(spec, asked).anatomy
    add_grasp_points(spec, anatomy, _described(anatomy, asked)[0])
    servos = not rigged and (conditions.deployable or asked.stiffness or asked.damping)
    if _wants_end_effector(asked, conditions):
        anatomy = _standing(spec, asked).anatomy
        robot = _described(anatomy, asked)[0]
        servos = servos or not has_servos(anatomy, robot, tips_to_drive(robot))
    if servos:
        notes.append(make_servos(spec, anatomy.home, anatomy.root, bool(anatomy.feet), asked))
    if conditions.terrain:
        notes.append(add_terrain(spec, anatomy, conditions.terrain, anatomy.size(), asked.terrain_scale))
    return notes


def _wants_end_effector(asked: Overrides, conditions: Conditions) -> bool:
    if conditions.end_effector and asked.actions == "joints":
        raise EnvError(
            'The TOML file has actions = "joints", and the reward asks for "end_effector". Drop one.'
        )
    wanted = conditions.end_effector or asked.actions == "end_effector"
    if wanted and conditions.deployable:
        raise EnvError(
            "A deployable policy sets joint targets. Leave out --deployable or end-effector actions."
        )
    return wanted


def _described(anatomy: MjcfAnatomy, asked: Overrides) -> tuple[Robot, dict[str, list[str]]]:
    """The robot without its actions, and the roles that were inferred or given for it."""
    names = [*(piece.name for piece in anatomy.pieces), *anatomy.aliases]
    for name in (name for parts in asked.roles.values() for name in parts if name not in names):
        raise UnknownName("part", name, "The model", names)
    given = {role.lower(): [anatomy.aliases.get(n, n) for n in parts] for role, parts in asked.roles.items()}
    if lacking := [role for role in ("torso", "whole_body") if given.get(role) == []]:
        raise EnvError(f"roles.{lacking[0]} is empty, but every robot has one. Name a part, or remove it.")
    robot = describe_body("", anatomy, asked.step_seconds, 0.0, "")
    roles = task_roles(robot, driven_names(anatomy), given)
    return with_roles(robot, roles), roles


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
    robot, roles = _described(anatomy, asked)
    placed, place_notes = placements(anatomy, robot, asked.place, usual=not conditions.deployable)
    if placed:
        _require_room(anatomy, home, placed, roles)
        put(home, centred(placed), np.random.default_rng(0))
        anatomy = MjcfAnatomy(model, model.body(root).name, captured(home), asked.feet, terrain)
    tips = tips_to_drive(robot) if _wants_end_effector(asked, conditions) else []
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
        *place_notes,
        f"Actions: {len(controls)}, setting {kinds} (scales {GIVEN if asked.action_scale else 'inferred'}).",
    ]
    if tips:
        notes[-1] = (
            f"Actions: the velocity of {' and '.join(tips)}, in m/s and rad/s along and about the world's "
            "axes. Inverse kinematics moves the arm's servo targets, so 0 holds it still."
        )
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
        placements=placed,
        end_effectors=tips,
    )
    return made_deployable(setup, anatomy, asked, speeds) if conditions.deployable else setup


def _require_room(
    anatomy: MjcfAnatomy, home: mujoco.MjData, placed: list[Placement], roles: dict[str, list[str]]
) -> None:
    placer, rng = ObjectPlacer(anatomy, placed, roles), np.random.default_rng(0)
    if not all(placer.draw(copy.copy(home), rng) for _ in range(8)):
        ranges = "; ".join(f"{placement.body} at {placement.in_words()}" for placement in placed)
        raise EnvError(
            f"Too few of these start poses are clear of other things, and on what the object is drawn on: "
            f"{ranges}. Give narrower ranges in [place] of the TOML file, or an empty table to keep a pose."
        )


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
