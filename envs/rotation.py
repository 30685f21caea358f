"""Batched quaternions (wxyz), and roll, pitch and yaw that keep counting through flips."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from p2p.envs.arrays import Array, namespace

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation

TURN = 2 * np.pi
# Past this |sin(roll)|, pitch and yaw can no longer be told apart from the orientation alone.
GIMBAL_ZONE = 0.9


def multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a` (N, 4) times the single quaternion `b`."""
    w, x, y, z = b
    return a @ np.array([[w, x, y, z], [-x, w, -z, y], [-y, z, w, -x], [-z, -y, x, w]])


def euler(matrix: Array) -> Array:
    """(N, 3) roll, pitch and yaw with matrix = Rz(yaw) Rx(roll) Ry(pitch).

    With pitch innermost, a backflip passes no singularity and leaves the heading alone.
    """
    xp = namespace(matrix)
    roll = xp.arcsin(matrix[:, 2, 1].clip(-1, 1))
    pitch = xp.arctan2(-matrix[:, 2, 0], matrix[:, 2, 2])
    yaw = xp.arctan2(-matrix[:, 0, 1], matrix[:, 1, 1])
    return xp.stack([roll, pitch, yaw]).T


def from_euler(angles: np.ndarray) -> "Rotation":
    """The inverse of `euler`."""
    from scipy.spatial.transform import Rotation  # a fifth of a second, which most jobs need not spend

    return Rotation.from_euler("ZXY", angles[:, [2, 0, 1]])


def continuous(matrices: np.ndarray) -> np.ndarray:
    """The angles of a series of orientations, each exact and as near as it can be to the one before."""
    angles = euler(matrices)
    for previous, row in pairwise(angles):
        options = np.array([row, [np.pi - row[0], row[1] + np.pi, row[2] + np.pi]])
        options += TURN * np.round((previous - options) / TURN)
        row[:] = options[np.abs(options - previous).sum(1).argmin()]
    return angles


def unwrap(previous: Array, matrix: Array, ang_vel: Array, dt: float) -> Array:
    """The angles of `matrix` that continue `previous`, given the world angular velocity.

    The angular velocity only chooses among equivalent angles, so they do not drift. On its
    side, where the orientation cannot say, pitch and yaw follow the velocity instead.
    """
    xp, (x, y, z) = namespace(matrix), ang_vel.T
    yaw, lean = previous[:, 2], matrix[:, 2, 1]
    roll_rate = x * xp.cos(yaw) + y * xp.sin(yaw)
    # On its side, pitch and yaw share an axis. A spin about it is then yaw, and is counted once.
    pitch_rate = x * matrix[:, 0, 1] + y * matrix[:, 1, 1]
    # From here on the batch is the last axis, along which NumPy is quickest.
    guess = previous.T + dt * xp.stack([roll_rate, pitch_rate, z - pitch_rate * lean])
    principal = euler(matrix).T
    options = xp.stack([principal, principal + np.pi])
    options[1, 0] = np.pi - principal[0]
    options += TURN * ((guess - options) / TURN).round()
    options[:, 1:] = xp.where(abs(lean) > GIMBAL_ZONE, guess[1:], options[:, 1:])
    misfit = abs(options - guess).sum(1)
    return xp.where(misfit[0] <= misfit[1], options[0], options[1]).T
