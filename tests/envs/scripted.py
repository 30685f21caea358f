"""Episodes and states built from given numbers, so that their truth is known."""

import numpy as np

from p2p.envs.readings import FIELDS
from p2p.envs.state import State
from p2p.envs.trajectory import Episode, Trajectory
from tests.envs.helpers import posed, robot, standing

_standing = {}


class Script:
    """`rows` copies of a robot that stands still on its feet, a step apart. Edit the fields in place."""

    def __init__(self, env_id, rows):
        if env_id not in _standing:
            sim = posed(env_id, standing(env_id)[0])
            _standing[env_id] = {name: sim.read(name) for name in FIELDS}
        self.robot = robot(env_id)
        self.arrays = {name: np.repeat(values, rows, axis=0) for name, values in _standing[env_id].items()}
        vars(self).update(self.arrays)
        self.time[:] = np.arange(rows) * self.robot.dt
        self.contact[:] = self.contact_force[:] = 0
        if self.robot.feet:
            self.contact[:, self.robot.index("feet")] = True

    def column(self, part):
        (column,) = self.robot.index(part)
        return column

    def fly(self, first, stop, height=0.5):
        """Off the floor by `height` in these rows."""
        self.contact[first:stop] = False
        self.part_clearance[first:stop] += height
        for field in (self.com_pos, self.root_pos, self.part_pos):
            field[first:stop, ..., 2] += height
        return self

    def episode(self):
        return Episode(self.robot, self.arrays)

    def state(self, rows=slice(None)):
        return State(self.robot, len(self.time[rows]), lambda name: self.arrays[name][rows].copy())


def trajectory_of(scripts, length=None):
    arrays = {name: np.stack([script.arrays[name] for script in scripts]) for name in FIELDS}
    length = length or [len(script.time) - 1 for script in scripts]
    return Trajectory(scripts[0].robot, arrays, np.array(length), np.arange(len(scripts)))
