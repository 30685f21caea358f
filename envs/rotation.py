"""Batched quaternions (wxyz), and roll, pitch and yaw that keep counting through flips."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation

TURN = 2 * np.pi
# Past this |sin(roll)|, pitch and yaw can no longer be told apart from the orientation alone.
GIMBAL_ZONE = 0.9


def multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a` (N, 4) times the single quaternion `b`."""
    w, x, y, z = b
    return a @ np.array([[w, x, y, z], [-x, w, -z, y], [-y, z, w, -x], [-z, -y, x, w]])


def euler(matrix: np.ndarray) -> np.ndarray:
    """(N, 3) roll, pitch and yaw with matrix = Rz(yaw) Rx(roll) Ry(pitch).

    With pitch innermost, a backflip passes no singularity and leaves the heading alone.
    """
    roll = np.arcsin(np.clip(matrix[:, 2, 1], -1, 1))
    pitch = np.arctan2(-matrix[:, 2, 0], matrix[:, 2, 2])
    yaw = np.arctan2(-matrix[:, 0, 1], matrix[:, 1, 1])
    return np.stack([roll, pitch, yaw], axis=1)


def from_euler(angles: np.ndarray) -> "Rotation":
    """The inverse of `euler`."""
    from scipy.spatial.transform import Rotation  # a fifth of a second, which most jobs need not spend

    return Rotation.from_euler("ZXY", angles[:, [2, 0, 1]])


def unwrap(previous: np.ndarray, matrix: np.ndarray, ang_vel: np.ndarray, dt: float) -> np.ndarray:
    """The angles of `matrix` that continue `previous`, given the world angular velocity.

    The angular velocity only chooses among equivalent angles, so they do not drift. On its
    side, where the orientation cannot say, pitch and yaw follow the velocity instead.
    """
    yaw, lean, left = previous[:, 2], matrix[:, 2, 1], matrix[:, :2, 1]
    roll_rate = ang_vel[:, 0] * np.cos(yaw) + ang_vel[:, 1] * np.sin(yaw)
    # On its side, pitch and yaw share an axis. A spin about it is then yaw, and is counted once.
    pitch_rate = (ang_vel[:, :2] * left).sum(1)
    guess = previous + dt * np.stack([roll_rate, pitch_rate, ang_vel[:, 2] - pitch_rate * lean], axis=1)
    principal = euler(matrix)
    options = np.stack([principal, principal * [-1, 1, 1] + np.pi])
    options += TURN * np.round((guess - options) / TURN)
    on_its_side = np.abs(lean) > GIMBAL_ZONE
    options[:, on_its_side, 1:] = guess[on_its_side, 1:]
    misfit = np.abs(options - guess).sum(2, keepdims=True)
    return np.where(misfit[0] <= misfit[1], options[0], options[1])
