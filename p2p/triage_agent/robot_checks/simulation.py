"""The world that the robot is simulated in: friction, gravity, time steps, starts and randomisation."""

import math

import mujoco
import numpy as np

from p2p.envs.conditions import Randomisation
from p2p.envs.mjcf.setup import ActionMap, StartState, restore
from p2p.triage_agent.robot_checks.registry import Finding, RobotCopy, check

GRAVITY, STEP_SECONDS, START_NOISE, SHAKE_SECONDS = 9.81, 0.02, 0.05, 2.0


@check
def restore_friction(copy: RobotCopy) -> Finding | None:
    model, anatomy = copy.model, copy.anatomy
    own = [geom for geom in anatomy.geoms_of(*(anatomy.feet or anatomy.bodies)) if anatomy.collides(geom)]
    ground = [geom for geom in anatomy.geoms_of(0) if anatomy.collides(geom)]
    if not (own and ground and "z" in anatomy.freedoms):
        return None

    def grip(geom: int) -> float:
        top = max(model.geom_priority[[geom, *ground]])
        deciding = [g for g in (geom, *ground) if model.geom_priority[g] == top]
        return float(model.geom_friction[deciding, 0].max() * (model.geom_condim[deciding].max() > 1))

    grips = [grip(geom) for geom in own]
    soles = min(grips) if anatomy.feet else np.median(grips)  # a caster is meant to slide
    least = float(min(model.pair_friction[:, 0], default=soles))
    if least > 0.7:
        return None
    for geom in [*own, *ground]:
        shape = copy.spec.geom(model.geom(geom).name)
        shape.friction[0], shape.condim = 1.0, max(shape.condim, 3)
    for pair in copy.spec.pairs:
        pair.friction[:2] = 1.0
    text = f"The sliding friction between the robot and the floor is {least:.2g}."
    return Finding(0.25 / max(least, 0.005), text, "Set the sliding friction of the feet and the floor to 1.")


@check
def restore_gravity(copy: RobotCopy) -> Finding | None:
    gravity = copy.model.opt.gravity
    error = float(np.linalg.norm(gravity - (0, 0, -GRAVITY))) / GRAVITY
    if error < 0.05:
        return None
    copy.spec.option.gravity = (0, 0, -GRAVITY)
    meant = not gravity.any() and "z" not in copy.anatomy.freedoms  # arms and swimmers often go without
    text = f"Gravity is {' '.join(f'{value:g}' for value in gravity)} m/s²."
    return Finding(0.3 if meant else 8 * error, text, f"Set gravity to 0 0 {-GRAVITY}.")


@check
def shorten_time_step(copy: RobotCopy) -> Finding | None:
    model, setup, rng = copy.model, copy.setup, np.random.default_rng(0)
    data, actions, fastest = mujoco.MjData(model), ActionMap(setup.controls), 0.0
    restore(data, setup.home)
    for _ in range(round(SHAKE_SECONDS / copy.robot.dt)):
        data.ctrl = actions.ctrl(rng.uniform(-0.5, 0.5, model.nu))
        mujoco.mj_step(model, data, nstep=setup.substeps)
        fastest = max(fastest, float(np.abs(data.qvel).max()))
    blows, step = data.warning[mujoco.mjtWarning.mjWARN_BADQACC].number or fastest > 300, model.opt.timestep
    if not (blows or step > 0.0051):
        return None
    finer = max(math.ceil(step / 0.004), 2)
    copy.spec.option.timestep, copy.spec.option.integrator = (
        step / finer,
        mujoco.mjtIntegrator.mjINT_IMPLICITFAST,
    )
    copy.change(substeps=setup.substeps * finer, quick_substeps=setup.substeps * finer)
    text = f"The time step is {step:g} s. Under random actions it {'blows up' if blows else 'stays stable'}."
    fix = f"Set the time step to {step / finer:.3g} s, with the integrator implicitfast."
    return Finding(8.0 if blows else step / 0.025, text, fix)


@check
def raise_control_rate(copy: RobotCopy) -> Finding | None:
    substeps = max(round(STEP_SECONDS / copy.model.opt.timestep), 1)
    if copy.setup.substeps < 2 * substeps:
        return None
    copy.change(substeps=substeps, quick_substeps=substeps)
    text = f"The policy acts every {copy.robot.dt:g} s."
    return Finding(
        copy.robot.dt / (0.07 if len(copy.anatomy.joints) > 4 or "poles" in copy.robot.roles else 0.13),
        text,
        f"Set step_seconds to {STEP_SECONDS}.",
    )


@check
def restore_start(copy: RobotCopy) -> Finding | None:
    setup, home = copy.setup, np.array(copy.setup.home["qpos"])
    away = max(float(np.abs(start.state["qpos"] - home).max()) for start in setup.starts)
    severity = max(setup.joint_noise / 0.4, setup.velocity_noise / 2, min(away / 0.3, 3))
    if severity < 0.3:
        return None
    start = StartState(setup.home, copy.legged)
    copy.change(starts=[start], joint_noise=START_NOISE, velocity_noise=START_NOISE)
    text = (
        f"Starts are up to {away:.2g} rad or m from the home pose, with a joint_noise of "
        f"{setup.joint_noise:g} and a velocity_noise of {setup.velocity_noise:g}."
    )
    return Finding(severity, text, f"Start from the home pose, with noise of {START_NOISE}.")


@check
def drop_randomisation(copy: RobotCopy) -> Finding | None:
    drawn = copy.setup.randomisation
    pace = math.sqrt(GRAVITY * max(copy.robot.standing_height, copy.robot.size / 2))
    severities = {
        **{
            name: _spread(getattr(drawn, name)) / limit
            for name, limit in (("mass", 2.5), ("gains", 2.5), ("friction", 6))
        },
        "com": drawn.com / (0.2 * copy.robot.size),
        "delay": drawn.delay / 0.08,
        "noise": drawn.noise / 4,
        "push": drawn.push / pace * max(2 / drawn.push_every, 1),
    }
    if (severity := max(severities.values())) < 0.3:
        return None
    names = [name for name, value in severities.items() if value >= severity / 2]
    copy.change(randomisation=drawn.changed({name: getattr(Randomisation, name) for name in names}))
    text = f"Training varies {', '.join(drawn.in_words())}."
    return Finding(severity, text, f"Leave {' and '.join(names)} out of [randomise].")


def _spread(factors: tuple[float, float]) -> float:
    """How many times a range of factors strays from 1, less 1."""
    return max(factors[1], 1 / max(factors[0], 1e-3)) - 1
