"""Whether training's simulator is the robot's: each probe compares it with a twin from the model file."""

from typing import TYPE_CHECKING, Any

import numpy as np

from p2p.triage_agent.probes.registry import (
    Cause,
    Change,
    FixContext,
    Sign,
    fix_for,
    normal,
    not_measured,
    probe,
)
from p2p.triage_agent.records import ProbeResult

if TYPE_CHECKING:
    from p2p.training.trainer import Trainer
    from p2p.triage_agent.job import ProbeContext

LIFT, PUSH, SECONDS, TOLERANCE = 5.0, 2.0, 0.2, 0.05
DYNAMICS_FIELDS = (
    *("opt.gravity", "opt.wind", "opt.density", "opt.viscosity", "body_mass", "body_inertia", "jnt_range"),
    *(
        "jnt_stiffness",
        "dof_damping",
        "dof_armature",
        "dof_frictionloss",
        "actuator_gear",
        "actuator_gainprm",
    ),
    "actuator_ctrlrange",
)


def _restore(trainer: "Trainer", *fields: str) -> None:
    trainer.env.sim.restore_model(*fields)  # type: ignore[attr-defined]


@fix_for("the physics time step", restarts=True)
def restore_time_step(context: FixContext) -> Change | None:
    """Scale the time step by the inverse of what was measured."""
    ratio = context.reading.values.get("ratio", 0)
    return Change(f"Divide the physics time step by {ratio:.3g}.", value=ratio) if ratio > 0 else None


@restore_time_step.patch
def _time_step(trainer: "Trainer", ratio: float) -> None:
    batch = trainer.env.sim.batch  # type: ignore[attr-defined]
    batch.expand("opt.timestep")[:] /= ratio
    batch.set_const()


@fix_for("friction", restarts=True)
def restore_friction(context: FixContext) -> Change:
    """Take friction from the robot's model file, and keep any randomisation."""
    return Change("Take friction from the robot's model file.", value=1)


@fix_for("gravity, masses, joints and motors", restarts=True)
def restore_dynamics(context: FixContext) -> Change:
    """Take gravity, masses, joints and motors from the robot's model file, and keep any randomisation."""
    return Change("Take gravity, masses, joints and motors from the robot's model file.", value=1)


restore_friction.patch(lambda trainer, _: _restore(trainer, "geom_friction", "pair_friction"))
restore_dynamics.patch(lambda trainer, _: _restore(trainer, *DYNAMICS_FIELDS))

GAP = Sign("eval.transfer_gap", 2, above=0.4)
TIME_STEP = Cause(
    "wrong_time_step",
    "environment",
    "A training step does not last as long as the robot's control step.",
    [GAP, Sign("start.episode_steps", 2, below=0.6, relative=True), Sign("train.blow_ups", 3, above=0)],
    restore_time_step,
)
FRICTION = Cause(
    "wrong_friction",
    "environment",
    "The floor grips differently in training than in the robot's model.",
    [GAP, Sign("start.reward_spread", 2.5, above=0.3, below=0.85, relative=True)],
    restore_friction,
)
DYNAMICS = Cause(
    "wrong_dynamics",
    "environment",
    "Gravity, masses, joints or motors differ in training from the robot's model.",
    [GAP],
    restore_dynamics,
)


ONLY_MUJOCO = "It compares MuJoCo models, and cannot be taken in Isaac Lab or a person's own environment."


def _pair(ctx: "ProbeContext") -> tuple[Any, Any]:
    twin: Any = ctx.twin()
    if twin.randomiser:  # it is sent what the other's motors got, which is late already
        twin.randomiser.delay_steps = 0
    return ctx.small().env.sim, twin


def _moved(pair: tuple[Any, Any], lift: float = 0.0, push: float = 0.0, vigour: float = 0.0) -> np.ndarray:
    """Each simulator's change of velocity, from the same states and under the same motor commands."""
    (live, twin), rng = pair, np.random.default_rng(0)
    ids, anatomy = np.arange(twin.num_envs), twin.anatomy
    twin.reset(ids, ids)
    for _ in range(0 if lift else round(SECONDS / twin.robot.dt)):  # to land
        twin.step(np.zeros_like(twin.batch.ctrl))
    qpos, qvel = twin.read("qpos"), twin.read("qvel")
    qpos += lift * anatomy.rise()
    qvel[:, anatomy.forward_dof()] += push
    twin.start_from(ids, qpos, qvel)
    live.restore(twin.snapshot())  # with its random numbers, so that both get the same pushes
    action = vigour * rng.uniform(-1, 1, twin.batch.ctrl.shape)
    for _ in range(max(round(SECONDS / twin.robot.dt), 1)):
        live.step(action)
        twin.step(live.applied_action())
    return np.array([sim.read("qvel") - qvel for sim in pair])


def _clock_ratio(sim: Any) -> float:
    before = sim.batch.time.copy()
    sim.step(np.zeros_like(sim.batch.ctrl))
    return float(np.median(sim.batch.time - before)) / sim.robot.dt


def _flight_error(pair: tuple[Any, Any]) -> float:
    live, twin = _moved(pair, lift=LIFT, vigour=0.3)
    return float(np.linalg.norm(live - twin) / np.linalg.norm(twin))


@probe(TIME_STEP)
def time_step(ctx: "ProbeContext") -> ProbeResult:
    """How far the simulator's clock moves in one step, against the robot's control step."""
    if not ctx.on_mujoco:
        return not_measured(ONLY_MUJOCO)
    sim = ctx.small().env.sim
    ratio = _clock_ratio(sim)
    text = f"A step lasts {ratio * sim.robot.dt:.4g} s in training; the robot's lasts {sim.robot.dt:g} s."
    return TIME_STEP.found(text, ratio=ratio) if abs(ratio - 1) > TOLERANCE else normal(text, ratio=ratio)


@probe(FRICTION)
def friction(ctx: "ProbeContext") -> ProbeResult:
    """Slides the robot along the floor, and measures how hard the floor holds it back."""
    if not ctx.on_mujoco:
        return not_measured(ONLY_MUJOCO)
    pair = _pair(ctx)
    if not pair[1].robot.feet:
        return normal("This robot does not stand on the floor.")
    if _flight_error(pair) > TOLERANCE:
        return not_measured("The robot moves differently even in the air, which hides the floor's part.")
    # Without friction, a push along the floor changes nothing else.
    live, twin = np.linalg.norm(_moved(pair, push=PUSH) - _moved(pair), axis=(1, 2))
    text = f"The floor holds a sliding robot back {live / twin:.2f} times as hard as in its model."
    grip = float(live / twin)
    return FRICTION.found(text, grip=grip) if abs(grip - 1) > 3 * TOLERANCE else normal(text, grip=grip)


@probe(DYNAMICS)
def free_motion(ctx: "ProbeContext") -> ProbeResult:
    """Drives the robot clear of the floor, and compares its motion with that of its model."""
    if not ctx.on_mujoco:
        return not_measured(ONLY_MUJOCO)
    pair = _pair(ctx)
    if abs(_clock_ratio(pair[0]) - 1) > TOLERANCE:
        return not_measured("The time step is off, which changes all motion by itself.")
    error = _flight_error(pair)
    text = f"Clear of the floor, the robot's motion in training differs from its model's by {error:.0%}."
    return DYNAMICS.found(text, error=error) if error > TOLERANCE else normal(text, error=error)
