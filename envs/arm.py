"""An arm's kinematics, from the robot's description alone, and differential inverse kinematics on them.

It runs on NumPy or torch.
"""

import numpy as np

from p2p.envs.arrays import Array, cross, namespace
from p2p.envs.robot import Robot
from p2p.envs.skeleton import chain

FEWEST_JOINTS = 3
SPEED, TURN_RATE = 0.6, 1.5
"""At an end-effector action of 1: in robot sizes a second, and in rad/s."""
TURN_WEIGHT, DAMPING = 0.2, 0.03
"""In robot sizes: a miss of 1 rad counts as so far, and the least squares are damped by so much."""
AXES = ("vx", "vy", "vz", "wx", "wy", "wz")


class Arm:
    """The joints that move one part, its tip. `q` is (N, those joints)."""

    def __init__(self, robot: Robot, tip: str) -> None:
        self.columns = np.array(chain(robot, robot.index(tip)[0]), int)
        """In `joint_pos`."""
        joints = [robot.joints[column] for column in self.columns]
        self.home = np.array([joint.home for joint in joints])
        self.low, self.high = np.array([joint.limits or (-1e9, 1e9) for joint in joints]).reshape(-1, 2).T
        self.speeds = np.repeat([round(SPEED * robot.size, 2), TURN_RATE], 3)
        self._hinges = np.array([joint.kind == "hinge" for joint in joints], float)
        axes = np.array([np.divide(joint.axis, np.linalg.norm(joint.axis)) for joint in joints])
        # Each joint as the generator of its rigid motion, in homogeneous coordinates.
        self._twists = np.zeros((len(joints), 4, 4))
        for twist, joint, axis in zip(self._twists, joints, axes, strict=True):
            if joint.kind == "hinge":
                twist[:3, :3] = np.cross(np.eye(3), axis)
            twist[:3, 3] = np.cross(joint.anchor, axis) if joint.kind == "hinge" else axis
        self._squares, self._eye = self._twists @ self._twists, np.eye(6)
        self._lines = np.array([[[*a, 0], [*j.anchor, 1]] for a, j in zip(axes, joints, strict=True)])
        self._tip = np.array([*robot.part(tip).home, 1.0])
        self._weights = np.repeat([1, TURN_WEIGHT * robot.size], 3)
        self._damping = (DAMPING * robot.size) ** 2

    def _motions(self, q: Array) -> Array:
        """(N, joints, 4, 4): how each joint's body has moved from the standing pose."""
        xp, angles, hinges = namespace(q), (q - self.home)[..., None, None], self._hinges[:, None, None]
        first = hinges * xp.sin(angles) + (1 - hinges) * angles
        own = self._eye[:4, :4] + first * self._twists + (1 - xp.cos(angles)) * self._squares
        motions = [own[:, 0]]
        for joint in range(1, len(self.home)):
            motions.append(motions[-1] @ own[:, joint])
        return xp.stack(motions, axis=1)

    def pose(self, q: Array) -> tuple[Array, Array]:
        """(N, 3) where the tip is, and (N, 3, 3) how it is turned from the standing pose."""
        last = self._motions(q)[:, -1]
        return (last @ self._tip)[:, :3], last[:, :3, :3]

    def moved(self, q: Array, by: Array) -> Array:
        """The joints with the tip moved a little: `by` is (N, 6), in m and rad along the world's axes."""
        xp, motions, hinges = namespace(q), self._motions(q), self._hinges[:, None]
        lines = (self._lines @ motions.swapaxes(-1, -2))[..., :3]
        axes, arms = lines[:, :, 0], (motions[:, -1] @ self._tip)[:, None, :3] - lines[:, :, 1]
        linear = hinges * cross(axes, arms) + (1 - hinges) * axes
        rows = xp.concatenate([linear, hinges * axes], axis=2) * self._weights
        system = rows.swapaxes(1, 2) @ rows + self._damping * self._eye
        system = xp.concatenate([system, (by * self._weights)[..., None]], axis=2)
        # By elimination, since a library's solver waits for the GPU, and ONNX has none.
        for index in range(6):
            row = system[:, index] / system[:, index, index : index + 1]
            system = system - (system[:, :, index] - self._eye[index])[:, :, None] * row[:, None]
        return xp.minimum(xp.maximum(q + (rows @ system[:, :, 6:])[..., 0], self.low), self.high)

    def gap(self, q: np.ndarray, place: np.ndarray, turn: np.ndarray) -> np.ndarray:
        """(N, 6): the move that would bring the tip to that pose."""
        from scipy.spatial.transform import Rotation

        here, turned = self.pose(q)
        return np.hstack([place - here, Rotation.from_matrix(turn @ turned.swapaxes(1, 2)).as_rotvec()])

    def solved(self, place: np.ndarray, turn: np.ndarray) -> np.ndarray:
        """The joints, found from the standing pose, that come nearest to each of these poses."""
        q, most = np.tile(self.home, (len(place), 1)), self.speeds / 8
        for _ in range(60):
            q = self.moved(q, self.gap(q, place, turn).clip(-most, most))
        return q


def has_arm(robot: Robot, tip: str) -> bool:
    return not robot.freedoms and len(chain(robot, robot.index(tip)[0])) >= FEWEST_JOINTS
