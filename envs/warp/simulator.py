"""Thousands of copies of a robot on MuJoCo Warp. No step copies to the host, or waits for the device."""

import math
from collections.abc import Callable

import mujoco
import numpy as np
import torch
from mujoco_warp import OverflowType
from torch import Tensor

from p2p.envs.arrays import beside, on_host
from p2p.envs.mujoco.model import LoadedModel
from p2p.envs.mujoco.randomisation import varied_fields
from p2p.envs.mujoco.simulator import LATER, MujocoSimulator
from p2p.envs.mujoco.stepping import BatchSimulator, Physics
from p2p.envs.mujoco.stock import START_FIELDS
from p2p.envs.rollout import random_actions
from p2p.envs.simulator import Law, SimOptions, Simulator, States
from p2p.envs.warp import ContactOverflow
from p2p.envs.warp.batch import WarpBatch

STATE_FIELDS = (*START_FIELDS, "time", "history", "qacc_warmstart", "xfrc_applied")
HARMLESS = OverflowType.ITERATIONS | OverflowType.LS_ITERATIONS | OverflowType.BADQACC
"""MuJoCo's own solver also stops at its limits, and a blow-up ends its episode."""
FALLS, FALL_SECONDS = 32, 3.0
FEWEST_CONTACTS, FEWEST_CONSTRAINTS = 16, 32


class WarpSimulator(BatchSimulator):
    """See `p2p.envs.simulator.OnDevice` and `LoadsStates`. Start states are worked out on the CPU."""

    def __init__(self, loaded: LoadedModel, options: SimOptions) -> None:
        physics = Physics.of(loaded, options)
        self._host = MujocoSimulator(loaded, options, physics)
        varied = varied_fields(physics.model, loaded.randomised(options))
        batch = WarpBatch(physics.model, options.num_envs, *self._room(options.warp), varied)
        self.device = batch.device
        super().__init__(loaded, options, physics, batch, batch)
        self._substep, self._poses = batch.graph("step"), batch.graph("kinematics", "com_pos", "com_vel")
        self._measure_forces = batch.graph("rne_postconstraint") if self._forces else None
        self._fields = [name for name in STATE_FIELDS if batch.bind(name).numel()]
        self._home = self.store(1, 0, lambda sim, ids: sim.reset(ids))
        self._overflow = torch.zeros_like(batch.overflow.zero_())
        self._first_row = torch.zeros_like(self._overflow, dtype=torch.long)
        self.load(self._first_row == 0, self._home, self._first_row)

    def _room(self, factor: float) -> tuple[int, int]:
        """For contacts and constraints. No seed changes them, since kernels are compiled for them."""
        sim = self._host.spare(FALLS, 0, lambda sim, ids: sim.reset(ids))
        act, counts = random_actions(sim.robot, 0), (sim.batch.bind("ncon"), sim.batch.bind("nefc"))
        most = np.array([FEWEST_CONTACTS, FEWEST_CONSTRAINTS])
        for _ in range(round(FALL_SECONDS / sim.robot.dt)):
            sim.step(act(sim.observation, {}))
            most = np.maximum(most, [count.max() for count in counts])
        return math.ceil(factor * most[0]), 8 * math.ceil(factor * most[1] / 8)

    def store(self, count: int, seed: int, place: Callable[[Simulator, np.ndarray], None]) -> States:
        spare = self._host.spare(count, seed, place)
        states = spare.snapshot() | {name: spare.batch.bind(name) for name in self._fields}
        return {name: beside(self.batch.qpos, states[name]) for name in self._carried()}

    def load(self, mask: Tensor, states: States, rows: Tensor, clock: Tensor | None = None) -> None:
        _overwrite(self._carried(), mask, states, rows)
        if clock is not None:
            self.batch.time.copy_(torch.where(mask, clock, self.batch.time))
        self._randomise()
        self._update_poses()

    def _simulate(self, law: Law, steps: int) -> tuple[Tensor, Tensor, Tensor]:
        batch, dt, pressed = self.batch, self.robot.dt, torch.zeros_like(self._sensors)
        total = torch.zeros_like(pressed)
        clock = ((batch.time / dt).round() + steps) * dt  # a sum of substeps would drift in single precision
        for _ in range(steps):
            self._drive(law)
            for _ in range(self._physics.substeps):
                self._substep()
                pressed += self._sensors.abs()
                total += self._sensors
        if self._measure_forces:
            self._measure_forces()
            self._task.forces.copy_(batch.cfrc_ext)
        diverged = ~(batch.qvel.abs().amax(1) + batch.qpos.abs().amax(1) < mujoco.mjMAXVAL)
        diverged |= batch.overflow & int(OverflowType.BADQACC) > 0
        self._overflow |= batch.overflow * ~diverged
        batch.overflow.zero_()
        # A reward still runs on those that blew up, so they get finite states.
        _overwrite({name: batch.bind(name) for name in self._fields}, diverged, self._home, self._first_row)
        for readings in (
            pressed,
            total,
            self._sensors,
            self._motors,
            self._task.forces,
            *map(batch.bind, self._task.derived),
        ):
            readings.masked_fill_(_by_row(diverged, readings), 0)
        batch.time.copy_(clock)
        return diverged, pressed, total / (steps * self._physics.substeps)

    def _update_poses(self) -> None:
        self._poses()
        self.batch.update_matrices()

    def tensor(self, field: str) -> Tensor:
        return self.observation.clone() if field == "observation" else self._field(field)

    def check(self) -> None:
        if full := OverflowType(int(np.bitwise_or.reduce(on_host(self._overflow))) & ~int(HARMLESS)):
            raise ContactOverflow(
                f"MuJoCo Warp ran out of room ({full.name}), so it left contacts out and the physics "
                f"was wrong. Train with --set warp_room={2 * self._options.warp:g}, or with --sim mujoco."
            )

    def _carried(self) -> dict[str, Tensor]:
        return {name: self.batch.bind(name) for name in self._fields} | super()._carried()

    def snapshot(self) -> dict[str, np.ndarray]:
        return {name: on_host(values) for name, values in self._carried().items()}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        for name, values in self._carried().items():
            if name in snapshot or name not in LATER:
                values.copy_(torch.from_numpy(snapshot[name]))
        self._randomise()
        self._update_poses()


def _overwrite(fields: dict[str, Tensor], mask: Tensor, states: States, rows: Tensor) -> None:
    for name, values in fields.items():
        values.copy_(torch.where(_by_row(mask, values), states[name][rows], values))


def _by_row(mask: Tensor, values: Tensor) -> Tensor:
    return mask.reshape(-1, *[1] * (values.ndim - 1))
