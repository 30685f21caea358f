"""The test robot: MuJoCo in real time as a `robot_server.Hardware`. A lab's adapter replaces this class."""

import time

import mujoco
import numpy as np

from p2p.console.robot_link import Servos
from p2p.console.robot_protocol import Sensed
from p2p.console.robot_server import JointLimits
from p2p.envs.catalog import Env

TICK_SECONDS, MOST_LAG_SECONDS = 0.005, 0.02
DAMPING_FACTOR = 4


class MujocoRobot:
    def __init__(self, env: Env) -> None:
        servos, loaded = Servos.of(env.describe()), env.load_model()
        self.limits = JointLimits(
            servos.names, servos.low, servos.high, servos.kp, servos.kd, DAMPING_FACTOR * servos.kd
        )
        loaded.env.reset(seed=0)
        self._model, self._data, self._base = loaded.env.model, loaded.env.data, loaded.anatomy.root
        joints = [loaded.anatomy.joints[loaded.robot.joint_index(name)] for name in servos.names]
        self._qpos, self._dofs = self._model.jnt_qposadr[joints], self._model.jnt_dofadr[joints]
        self._unlean = loaded.anatomy.upright * [1.0, -1, -1, -1]
        self._substeps = max(int(TICK_SECONDS / self._model.opt.timestep), 1)
        self._due = time.monotonic()

    def read(self) -> Sensed:
        model, data = self._model, self._data
        # Time lost to a busy machine is given up: a real robot's clock never races.
        self._due = max(self._due + self._substeps * model.opt.timestep, time.monotonic() - MOST_LAG_SECONDS)
        time.sleep(max(self._due - time.monotonic(), 0))
        mujoco.mj_step(model, data, self._substeps)
        quat, inverse, gyro = np.zeros(4), np.zeros(4), np.zeros(3)
        mujoco.mju_mulQuat(quat, data.xquat[self._base], self._unlean)
        mujoco.mju_negQuat(inverse, quat)
        mujoco.mju_rotVecQuat(gyro, data.cvel[self._base, :3], inverse)
        return Sensed(
            time=data.time,
            quat=quat.tolist(),
            gyro=gyro.tolist(),
            position=data.qpos[self._qpos].tolist(),
            speed=data.qvel[self._dofs].tolist(),
            torque=data.qfrc_actuator[self._dofs].tolist(),
            base_position=data.xpos[self._base].tolist(),
        )

    def write(self, target: np.ndarray, kp: np.ndarray, kd: np.ndarray) -> None:
        model, driven = self._model, slice(self._model.nu)  # any joints without a motor come last
        model.actuator_gainprm[:, 0] = kp[driven]
        model.actuator_biasprm[:, 1], model.actuator_biasprm[:, 2] = -kp[driven], -kd[driven]
        self._data.ctrl = target[driven]
