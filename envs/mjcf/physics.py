"""Cheaper forms of a model: without what is only for show, and with longer substeps."""

import copy
import math

import mujoco
import numpy as np

from p2p.envs.mjcf.setup import ActionMap, Control, Keyframe, restore

QUICK_TIMESTEP, QUICK_FACTOR = 0.005, 2.5
SHAKE_STEPS = 100


def bare(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """A copy with the same dynamics, which loads no texture and no mesh that never collides."""
    spec = spec.copy()
    for sensor in list(spec.sensors):
        spec.delete(sensor)
    # A geom that something refers to is kept, and a plain shape may be a target, or all there is of a body.
    shapes = [geom.name for geom in spec.geoms if geom.type != mujoco.mjtGeom.mjGEOM_MESH]
    holders = [
        spec.add_sensor(type=mujoco.mjtSensor.mjSENS_FRAMEPOS, objtype=mujoco.mjtObj.mjOBJ_GEOM, objname=name)
        for name in shapes
    ]
    spec.discard_visual()
    for holder in holders:
        spec.delete(holder)
    return spec


def lengthen_substeps(model: mujoco.MjModel, substeps: int, fewer: int) -> None:
    if fewer < substeps:
        model.opt.timestep *= substeps / fewer
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST


def quick_substeps(model: mujoco.MjModel, home: Keyframe, controls: list[Control], substeps: int) -> int:
    """How few substeps can stand in for these in training: as many, if a shaking blows the model up."""
    longest = min(QUICK_TIMESTEP, QUICK_FACTOR * model.opt.timestep)
    fewer = min(math.ceil(substeps * model.opt.timestep / longest - 1e-6), substeps)
    model, rng = copy.copy(model), np.random.default_rng(0)
    lengthen_substeps(model, substeps, fewer)
    data = mujoco.MjData(model)
    restore(data, home)
    actions = ActionMap(controls)
    for _ in range(SHAKE_STEPS):
        data.ctrl = actions.ctrl(rng.uniform(-1, 1, len(controls)))
        mujoco.mj_step(model, data, nstep=fewer)
    return substeps if data.warning.number.any() else fewer
