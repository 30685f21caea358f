"""Position servos, whose PD law runs at every substep as a motor driver's does, and their gains."""

import mujoco
import numpy as np

from p2p.envs.errors import EnvError, UnknownName
from p2p.envs.mjcf.controls import force_limit, is_joint_servo, kind_of, needed_effort, servo_gains
from p2p.envs.mjcf.overrides import Overrides
from p2p.envs.mjcf.scene import JOINT, TRANSMISSION
from p2p.envs.mjcf.setup import GIVEN

FULL_EFFORT_ERROR = {True: 1.0, False: 0.1}
"""In rad, with and without legs. At the first, Go2, G1 and ANYmal get about the gains that their labs use."""
DAMPING_SECONDS = 0.025
"""A leg's damping over its stiffness. An arm's is critical."""
SLIDE_UNIT = 0.1
"""So many m count as a rad."""
STABLE_PHASE = 0.5
"""In rad: no derived gain makes its joint ring further than this in a substep."""


def usual_stiffness(effort: float, slides: bool, legged: bool) -> float:
    return effort / FULL_EFFORT_ERROR[legged] / (SLIDE_UNIT if slides else 1)


def usual_damping(stiffness: float, inertia: float, legged: bool) -> float:
    return DAMPING_SECONDS * stiffness if legged else 2 * float(np.sqrt(stiffness * inertia))


def by_joint(given: float | dict[str, float], names: list[str]) -> dict[str, float]:
    values = given if isinstance(given, dict) else dict.fromkeys(names, given)
    for name in values.keys() - set(names):
        raise UnknownName("joint", name, "The model", names)
    return values


def make_servos(spec: mujoco.MjSpec, home: mujoco.MjData, root: int, legged: bool, asked: Overrides) -> str:
    """Each motor or servo on a joint becomes a servo whose control is that joint's target. Returns a note.

    `home` must have been through `mj_forward`.
    """
    model, joints = home.model, _joints_to_drive(home.model)
    names = [model.joint(joint).name for joint in joints.values()]
    stiffnesses, dampings = (by_joint(given, names) for given in (asked.stiffness, asked.damping))
    controls, derived = model.key_ctrl.copy(), False
    for (actuator, joint), name in zip(joints.items(), names, strict=True):
        dof, (stiffness, damping) = int(model.jnt_dofadr[joint]), servo_gains(model, actuator)
        effort, inertia = force_limit(model, actuator), model.dof_M0[dof]
        effort = effort if np.isfinite(effort) else needed_effort(model, home, dof, root, legged)
        if not is_joint_servo(model, actuator):  # its controls meant something else
            controls[:, actuator] = model.key_qpos[:, model.jnt_qposadr[joint]] * controls.any(1)
        derived |= not (stiffness or name in stiffnesses) or not (damping or name in dampings)
        usual = usual_stiffness(effort, model.jnt_type[joint] == JOINT.mjJNT_SLIDE, legged)
        stable = inertia * (STABLE_PHASE / model.opt.timestep) ** 2
        stiffness = stiffnesses.get(name) or stiffness or min(usual, stable)
        servo = spec.actuators[actuator]
        servo.gainprm[:], servo.biasprm[:], servo.gear = 0, 0, (1, 0, 0, 0, 0, 0)
        servo.set_to_position(
            stiffness, kv=dampings.get(name) or damping or usual_damping(stiffness, inertia, legged)
        )
        servo.ctrlrange, servo.inheritrange, servo.ctrllimited = (0, 0), 0, mujoco.mjtLimited.mjLIMITED_FALSE
        servo.forcerange, servo.forcelimited = (-effort, effort), mujoco.mjtLimited.mjLIMITED_TRUE
    for key, row in zip(spec.keys, controls, strict=False):
        key.ctrl = row
    spec.option.integrator = (
        mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    )  # any other is unstable with such damping
    sources = {GIVEN: asked.stiffness or asked.damping, "derived from their effort limits": derived}
    gains = " or ".join(words for words, used in sources.items() if used) or "as the model has them"
    return f"The joints have position servos, with gains {gains}."


def _joints_to_drive(model: mujoco.MjModel) -> dict[int, int]:
    """By actuator. A velocity servo, and a position servo on a tendon, stay as they are."""
    joints: dict[int, int] = {}
    for actuator in range(model.nu):
        kind, joint = kind_of(model, actuator), int(model.actuator_trnid[actuator, 0])
        on_joint = model.actuator_trntype[actuator] == TRANSMISSION.mjTRN_JOINT
        simple = (
            on_joint and model.jnt_type[joint] >= JOINT.mjJNT_SLIDE.value and joint not in joints.values()
        )
        if simple and kind != "velocity" and not model.actuator_actnum[actuator]:
            joints[actuator] = joint
        elif kind == "torque":
            raise EnvError(
                f"The actuator {model.actuator(actuator).name!r} cannot become a position servo, since it is "
                "not the one plain motor of a hinge or a slide. Make it a <position> in the model."
            )
    return joints
