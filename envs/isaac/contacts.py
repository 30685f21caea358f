"""Contact forces by part, from Isaac Lab's contact sensors. Without one, a task reports none."""

from typing import Any

import torch
from torch import Tensor

from p2p.envs.isaac.building import walk
from p2p.envs.isaac.task_info import Layout

SENSOR = "p2p_contacts_{}"


def add_sensors(cfg: Any, layout: Layout) -> None:
    from isaaclab.sensors import ContactSensorCfg

    for node in walk(cfg):
        if getattr(node, "prim_path", None) and hasattr(
            getattr(node, "spawn", None), "activate_contact_sensors"
        ):
            node.spawn.activate_contact_sensors |= hasattr(node.init_state, "lin_vel")  # it can move
    for index, path in enumerate(layout.contact_paths):
        setattr(cfg.scene, SENSOR.format(index), ContactSensorCfg(prim_path=path))


class Contacts:
    def __init__(self, env: Any, layout: Layout, parts: int) -> None:
        self._sensors, first = [], 0
        for index, name in enumerate(layout.assets):
            sensor, bodies = env.scene[SENSOR.format(index)], env.scene[name].body_names
            columns = [first + bodies.index(body) for body in sensor.body_names]
            self._sensors.append((sensor, torch.tensor(columns, device=env.device)))
            first += len(bodies)
        self.force = torch.zeros(env.num_envs, parts, device=env.device)
        self.touched = torch.zeros_like(self.force, dtype=torch.bool)
        """At any time since it was last cleared."""
        update = env.scene.update

        def update_and_read(dt: float) -> None:
            """After every substep, or a head could bounce off the floor between two steps unseen."""
            update(dt)
            for sensor, columns in self._sensors:
                self.force[:, columns] = sensor.data.net_forces_w.torch.norm(dim=2)
            self.touched |= self.force > 0

        env.scene.update = update_and_read

    def clear(self, ids: Tensor) -> None:
        self.force[ids], self.touched[ids] = 0, False
