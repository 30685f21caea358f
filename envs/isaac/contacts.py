"""Contacts by part, read from Newton's solver after each of its substeps.

Isaac Lab's contact sensors are updated only once Newton has run all of a step's substeps, so a head could
bounce off the floor between two steps unseen.
"""

import itertools
from typing import Any

import newton
import numpy as np
import torch
import warp as wp
from torch import Tensor

from p2p.envs.isaac.anatomy import body_ids
from p2p.envs.isaac.tasks import Layout

_KEPT = ("rigid_contact_count", "rigid_contact_shape0", "rigid_contact_shape1", "force")


class Contacts:
    """Between each part and each of the layout's things. Contacts within one asset are left out."""

    def __init__(self, env: Any, layout: Layout) -> None:
        manager, ids = env.sim.physics_manager, body_ids(env, layout.assets)
        model, solver = manager.get_model(), manager._solver
        parts, things = len(layout.things) + len(layout.targets), max(layout.things) + 1
        self.pair_force = torch.zeros(env.num_envs, parts, things, 3, device=env.device)
        """The mean since `begin_step`, in the axes of Isaac Lab's world."""
        self.force = torch.zeros(env.num_envs, parts, device=env.device)
        """At the last substep: on a robot's part from anything else, and on an object's from the robot."""
        self.touched = torch.zeros_like(self.force, dtype=torch.bool)
        """Whether there was such a force at any substep since `begin_step`."""
        self._counted, self._reads = torch.zeros(parts, things, dtype=torch.bool, device=env.device), 0
        self._counted[: env.scene[layout.assets[0]].num_bodies] = self._counted[:, layout.things[0]] = True

        # By body. The last is the world, with all that is static. What is no part goes to a spare row.
        row, asset, thing = np.zeros((3, model.body_count + 1), int)
        row[:], row[ids] = (
            env.num_envs * parts,
            parts * np.arange(env.num_envs)[:, None] + range(ids.shape[1]),
        )
        sizes = [env.scene[name].num_bodies for name in layout.assets]
        asset[ids], thing[ids] = np.repeat(1 + np.arange(len(sizes)), sizes), layout.things
        self._row, self._asset, self._thing = (
            torch.tensor(each[model.shape_body.numpy()], device=env.device) for each in (row, asset, thing)
        )

        if isinstance(solver, newton.solvers.SolverMuJoCo):
            # Its report would overwrite the contacts that its next substep reads, so it gets its own buffer.
            report = newton.Contacts(solver.get_max_contact_count(), 0, device=env.device)
        else:
            report = manager.get_contacts()
        if report and report.rigid_contact_max:
            if report.force is None:
                report.force = wp.from_torch(
                    self.force.new_zeros(report.rigid_contact_max, 6), wp.spatial_vector
                )
            self._record(env, solver, report)

    def _record(self, env: Any, solver: Any, report: Any) -> None:
        """Only Warp's own calls may run within a step, since on a GPU it is replayed as a CUDA graph."""
        manager, step, update = env.sim.physics_manager, solver.step, env.scene.update
        substeps = manager._num_substeps * (env.cfg.decimation if manager.handles_decimation() else 1)
        sources = [getattr(report, name) for name in _KEPT]
        stores = [wp.zeros((substeps, *each.shape), dtype=each.dtype, device=env.device) for each in sources]
        slots = itertools.cycle([[store[substep] for store in stores] for substep in range(substeps)])
        self._substeps = [wp.to_torch(store) for store in stores]

        def step_and_record(before: Any, after: Any, *arguments: Any) -> None:
            step(before, after, *arguments)
            solver.update_contacts(report, after)
            for slot, source in zip(next(slots), sources, strict=True):
                wp.copy(slot, source)

        def update_and_read(dt: float) -> None:
            update(dt)
            self._read()

        solver.step, env.scene.update = step_and_record, update_and_read
        manager._invalidate_graph()

    def _read(self) -> None:
        count, first, second, wrench = self._substeps
        shapes = torch.stack([first, second], dim=1).clamp(0, len(self._row) - 1).long()
        assets, force = self._asset[shapes], wrench[..., :3]
        found = torch.arange(first.shape[1], device=first.device) < count
        apart = found & (assets[:, 0] != assets[:, 1])
        shape = self.pair_force.shape
        spare = shape[:3].numel()
        pairs = (shape[2] * self._row[shapes] + self._thing[shapes].flip(1)).clamp(max=spare)
        pairs = torch.where(apart[:, None], pairs, spare).flatten(1)
        net = force.new_zeros(len(force), spare + 1, 3)
        net.scatter_add_(1, pairs[..., None].expand(-1, -1, 3), torch.cat([force, -force], dim=1))
        net = net[:, :spare].unflatten(1, shape[:3])
        sizes = (net.norm(dim=4) * self._counted).sum(3)
        self.force[:] = sizes[-1]
        self.touched |= (sizes > 0).any(0)
        self._reads += 1
        self.pair_force.lerp_(net.mean(0), 1 / self._reads)

    def begin_step(self) -> None:
        self._reads = 0
        self.touched.zero_()
        self.pair_force.zero_()

    def clear(self, ids: Tensor) -> None:
        self.pair_force[ids], self.force[ids], self.touched[ids] = 0, 0, False
