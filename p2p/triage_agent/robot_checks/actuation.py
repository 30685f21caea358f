"""Whether the actuators can move the joints: their strength, their ranges, and what resists them."""

import math
from dataclasses import replace

import mujoco
import numpy as np

from p2p.envs.mjcf import controls
from p2p.envs.mjcf.setup import without_visuals
from p2p.triage_agent.robot_checks.registry import Finding, RobotCopy, check, listed

BRISK = 0.5
"""In seconds: a joint should cross its range in so long."""


def _worst(severities: dict[int, float]) -> tuple[float, list[int]]:
    """The highest, and those to correct: every abnormal one, or all if none is."""
    return max(severities.values()), [i for i, value in severities.items() if value >= 1] or list(severities)


def _reserves(copy: RobotCopy) -> dict[int, float]:
    return {a: max(copy.strength(a), 1e-9) / max(copy.load(j), 1e-9) for a, j in copy.drives.items()}


@check
def strengthen_motors(copy: RobotCopy) -> Finding | None:
    if not (reserves := _reserves(copy)):
        return None
    # One low reserve is usual: an ankle never holds its whole robot at arm's length.
    enough = 0.3 if np.median(list(reserves.values())) < 0.3 else 0.12
    severity, weak = _worst({actuator: enough / reserve for actuator, reserve in reserves.items()})
    factors = [float(f"{max(1.5 / reserves[actuator], 5):.2g}") for actuator in weak]
    for actuator, factor in zip(weak, factors, strict=True):
        copy.scale_motor(actuator, factor)
    weakest = min(reserves, key=reserves.__getitem__)
    text = (
        f"The weakest motor, on {copy.names([weakest])}, gives {copy.strength(weakest):.3g} N or N·m: "
        f"{reserves[weakest]:.2g} of what its load needs. The robot weighs {copy.robot.mass:.3g} kg."
    )
    times = " to ".join(dict.fromkeys(f"{f(factors):g}" for f in (min, max)))
    return Finding(severity, text, f"Multiply the gains and force limits on {copy.names(weak)} by {times}.")


@check
def soften_motors(copy: RobotCopy) -> Finding | None:
    if not (reserves := _reserves(copy)) or (least := min(reserves.values())) < 8:
        return None
    factor = float(f"{3 / least:.2g}")
    for actuator in reserves:
        copy.scale_motor(actuator, factor)
    text = f"Even the weakest motor gives {least:.3g} times what its load needs."
    return Finding(least / 40, text, f"Multiply every motor's gains and force limits by {factor:g}.")


@check
def restore_action_range(copy: RobotCopy) -> Finding | None:
    if not copy.drives or copy.setup.end_effectors:
        return None
    before = copy.setup.controls
    for actuator in (a for a in copy.drives if before[a].kind == "position"):
        if copy.model.jnt_limited[copy.drives[actuator]]:
            copy.free_servo(actuator)
    copy.infer_actions(copy.drives)
    old, new = ([c.scale + (c.negative_scale or c.scale) for c in cs] for cs in (before, copy.setup.controls))
    shares = {actuator: abs(old[actuator] / new[actuator]) for actuator in copy.drives}
    severity, changed = _worst({a: max(0.35 / share, share / 5) for a, share in shares.items()})
    if severity < 0.4:
        return None
    worst = max(changed, key=lambda actuator: max(0.35 / shares[actuator], shares[actuator] / 5))
    text = (
        f"Actions on {copy.names([worst])} span {old[worst]:.3g} of its control, where {new[worst]:.3g} "
        "would suit it. See its ctrlrange, and action_scale in the TOML file."
    )
    return Finding(severity, text, "Leave out action_scale, and let each servo aim across its joint's range.")


@check
def widen_joint_ranges(copy: RobotCopy) -> Finding | None:
    model = copy.model
    spans = {a: float(np.ptp(model.jnt_range[j])) for a, j in copy.drives.items() if model.jnt_limited[j]}
    if "grippers" in copy.robot.roles:  # whose fingers slide only a little
        spans = {a: span for a, span in spans.items() if copy.is_hinge(copy.drives[a])}
    if not spans:
        return None
    severity, narrow = _worst({a: 0.6 * copy.stride(copy.drives[a]) / span for a, span in spans.items()})
    # A range in rad that is read as degrees comes out so small.
    unit = all(copy.is_hinge(copy.drives[a]) and spans[a] < math.radians(2 * math.pi) + 1e-3 for a in narrow)
    for actuator in narrow:
        joint = copy.drives[actuator]
        low, high = model.jnt_range[joint]
        room = max(spans[actuator] / 2, 2 * copy.stride(joint))
        wider = np.degrees([low, high]) if unit else np.array([low - room, high + room])
        copy.joint(joint).range = (
            np.degrees(wider) if copy.spec.compiler.degree and copy.is_hinge(joint) else wider
        )
        if copy.setup.controls[actuator].kind == "position":
            copy.free_servo(actuator)
    copy.infer_actions(narrow)
    tightest = min(narrow, key=spans.__getitem__)
    text = f"The joint {copy.names([tightest])} can move by {spans[tightest]:.3g} rad or m in all."
    if unit:
        return Finding(
            severity, text, f'Read the ranges of {copy.names(narrow)} as rad: <compiler angle="radian"/>.'
        )
    return Finding(severity, text, f"Widen the ranges of {copy.names(narrow)} by 1 rad or more either way.")


@check
def loosen_joints(copy: RobotCopy) -> Finding | None:
    model, resisting = copy.model, dict[tuple[int, str], float]()
    for actuator, joint in copy.drives.items():
        dof, stride = model.jnt_dofadr[joint], copy.stride(joint)
        forces = {
            "damping": model.dof_damping[dof] * 2 * stride / BRISK,
            "stiffness": model.jnt_stiffness[joint] * stride,
            "frictionloss": model.dof_frictionloss[dof],
            "armature": model.dof_armature[dof] * 8 * stride / BRISK**2,
        }
        if copy.setup.controls[actuator].kind == "position":
            forces["kv"] = controls.servo_gains(model, actuator)[1] * 2 * stride / BRISK
        # Against the load too, or a weak motor would make every joint look stiff.
        bearable = max(copy.strength(actuator), copy.load(joint))
        resisting |= {(actuator, name): float(force / bearable) for name, force in forces.items()}
    if not resisting or (most := max(resisting.values())) < 0.3:
        return None
    name = max(resisting, key=resisting.__getitem__)[1]
    stiff = [a for (a, kind), share in resisting.items() if kind == name and share > min(most / 4, 0.5)]
    factor = float(f"{0.12 / most:.2g}")
    for actuator in stiff:
        if name == "kv":
            copy.spec.actuators[actuator].biasprm[2] = factor * model.actuator_biasprm[actuator, 2]
        else:
            joint_spec = copy.joint(copy.drives[actuator])
            setattr(joint_spec, name, factor * getattr(joint_spec, name))
    text = f"In a brisk move, a joint's {name} takes {most:.2g} times what its motor gives."
    return Finding(most / 2, text, f"Multiply the {name} of {copy.names(stiff)} by {factor:g}.")


@check
def drive_every_joint(copy: RobotCopy) -> Finding | None:
    model, driven = copy.model, list(copy.drives.values())
    poles = copy.robot.roles.get("poles", ())
    loose = [
        joint
        for joint in copy.anatomy.joints
        if joint not in copy.anatomy.driven and copy.anatomy.body_name(model.jnt_bodyid[joint]) not in poles
    ]
    if not (loose and driven) or model.neq or model.ntendon or model.na or copy.setup.end_effectors:
        return None
    twins = [actuator for actuator, joint in copy.drives.items() if driven.count(joint) > 1]
    # Of two on one joint, the copy is the one that is not in the place of that joint's own.
    strays = sorted(twins, key=lambda a: copy.anatomy.joints[a : a + 1] == [copy.drives[a]])[
        : len(twins) // 2
    ]
    changed = []
    for joint in loose:
        if strays:
            changed.append(strays.pop(0))
            motor = copy.spec.actuators[changed[-1]]
        else:
            changed.append(len(copy.spec.actuators))
            like, motor = (
                min(copy.drives, key=lambda a: abs(copy.drives[a] - joint)),
                copy.spec.add_actuator(),
            )
            for field in (
                "trntype",
                "gaintype",
                "biastype",
                "gainprm",
                "biasprm",
                "gear",
                "ctrlrange",
                "forcerange",
            ):
                setattr(motor, field, getattr(copy.spec.actuators[like], field))
        motor.name, motor.target = f"{model.joint(joint).name}_motor", model.joint(joint).name
        if motor.biasprm[1] < 0 and model.jnt_limited[joint]:
            copy.free_servo(changed[-1])
    for key in list(copy.spec.keys):
        copy.spec.delete(key)
    _hold_home(copy, changed)
    names = listed([model.joint(joint).name for joint in loose])
    text = f"No actuator drives {names}." + f" Two drive {copy.names(twins[:1])}." * bool(twins)
    return Finding(8.0 if twins else 1.0, text, f"Drive {names} as the other joints are driven.")


def _hold_home(copy: RobotCopy, actuators: list[int]) -> None:
    """Sets the start states' controls for these new actuators, and their actions."""
    model = without_visuals(copy.spec).compile()
    (data := mujoco.MjData(model)).qpos = copy.home.qpos
    ctrl = np.pad(copy.home.ctrl, (0, model.nu - copy.model.nu))
    ctrl[actuators] = controls.holding(model, data)[actuators]
    held = {"ctrl": ctrl.tolist()}
    starts = [replace(start, state=start.state | held) for start in copy.setup.starts]
    copy.change(home=copy.setup.home | held, starts=starts)
    copy.infer_actions(actuators)
