"""Gymnasium's own observations, rewards and terminations, over a batch.

Weights and ranges are read from a real Gymnasium environment, so its keyword arguments apply.
Derived fields are read as `mj_step` leaves them, because that is what Gymnasium reads.
"""

import math
from typing import Any, ClassVar

import mujoco
import numpy as np

from p2p.envs.arrays import Array, beside, copy_of, namespace

START_FIELDS = ("qpos", "qvel", "act", "ctrl", "mocap_pos", "mocap_quat")
"""What an episode starts from: all of a keyframe but its time."""
QUICK_TIMESTEP = 0.008
"""In seconds: the longest substep of the cheaper physics."""
Outcome = tuple[dict[str, Array], Array]


def lengthen_substeps(model: mujoco.MjModel, substeps: int, fewer: int) -> None:
    if fewer < substeps:
        model.opt.timestep *= substeps / fewer
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST


def _squares(values: Array) -> Array:
    return (values * values).reshape(len(values), -1).sum(1)


def _within(values: Array, bounds: tuple[float, float]) -> Array:
    return (bounds[0] < values) & (values < bounds[1])


class MujocoTask:
    sees = "the positions and velocities of its root and joints, but not where it is on the floor"
    derived: ClassVar[tuple[str, ...]] = ()
    """The derived MjData fields that it reads, which a batch must bind before it steps."""
    needs_forces = False
    upright = (1.0, 0.0, 0.0, 0.0)
    """The root's orientation when the robot stands and faces +x."""
    roles: ClassVar[dict[str, tuple[str, ...]]] = {}
    """Roles that the model's shape does not reveal."""
    hidden = 1
    """Leading columns of qpos that the observation leaves out by default."""

    def __init__(self, env: Any, batch: Any) -> None:
        """`batch` is a `mujoco.batch.Batch`, or has the same arrays on a device."""
        self.env, self.batch = env, batch
        self.qpos, self.qvel = batch.bind("qpos"), batch.bind("qvel")
        self.xp, self._ctrl = namespace(self.qpos), batch.bind("ctrl")
        for field in self.derived:
            batch.bind(field)
        self.forces = beside(self.qpos, np.zeros((batch.nsim, batch.model.nbody, 6)))
        """`cfrc_ext`, which the simulator fills in if it `needs_forces`."""
        self._never = beside(self.qpos, np.zeros(batch.nsim, bool))
        self._shares = beside(self.qpos, batch.model.body_mass / batch.model.body_mass.sum())

    @classmethod
    def quicken(cls, env: Any, model: mujoco.MjModel, tumbling: bool) -> int:
        """Makes the model's physics cheaper. Returns the substeps of a step."""
        if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4:  # four force evaluations a substep
            if tumbling:
                substeps = cls.explicit_substeps(env)
                model.opt.timestep *= env.frame_skip / substeps
                return substeps
            model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        substeps = cls.quick_substeps(env)
        lengthen_substeps(model, env.frame_skip, substeps)
        return substeps

    @staticmethod
    def quick_substeps(env: Any) -> int:
        return MujocoTask.explicit_substeps(env)

    @staticmethod
    def explicit_substeps(env: Any) -> int:
        """The fewest with which the Runge-Kutta integrator is known to be stable."""
        return min(math.ceil(env.dt / QUICK_TIMESTEP - 1e-6), env.frame_skip)

    def rest(self, qpos: np.ndarray) -> dict[str, np.ndarray]:
        """The rest of the state, by field, for episodes of which only qpos and qvel are given."""
        return {}

    def action(self) -> Array:
        """The action that the present controls stand for."""
        return copy_of(self._ctrl)

    def controls(self, action: Array) -> Array:
        return action

    def drive(self, action: Array) -> None:
        self._ctrl[:] = self.controls(action)

    def kinematic(self) -> Array:
        """The leading columns of the observation, which are all that a custom reward's policy needs."""
        return self.xp.concatenate([self._positions(), self.qvel], axis=1)

    def observe(self) -> Array:
        return self.kinematic()

    def travel(self) -> Array:
        """The coordinate whose rate of change is the forward velocity."""
        return copy_of(self.qpos[:, 0])

    def outcome(self, velocity: Array, action: Array) -> Outcome:
        """The reward's terms and the termination."""
        return self._running(velocity, action), self._never

    def _positions(self) -> Array:
        return self.qpos[:, self.hidden * self.env._exclude_current_positions_from_observation :]

    def _running(self, velocity: Array, action: Array) -> dict[str, Array]:
        return {
            "forward": self.env._forward_reward_weight * velocity,
            "ctrl": -self.env._ctrl_cost_weight * _squares(action),
        }

    def _surviving(self, terms: dict[str, Array], healthy: Array) -> Outcome:
        terms["survive"] = healthy * float(self.env._healthy_reward)
        return terms, ~healthy & bool(self.env._terminate_when_unhealthy)

    def _body(self, name: str | int) -> Array:
        return self.batch.xpos[:, self.batch.model.body(name).id]


class HalfCheetah(MujocoTask):
    sees = MujocoTask.sees + "; pitch is among them, unwrapped"


class Swimmer(MujocoTask):
    hidden = 2


class Walker2d(MujocoTask):
    sees = HalfCheetah.sees

    def kinematic(self) -> Array:
        return self.xp.concatenate([self._positions(), self.xp.clip(self.qvel, -10, 10)], axis=1)

    def healthy(self) -> Array:
        height, angle = self.qpos[:, 1], self.qpos[:, 2]
        return _within(height, self.env._healthy_z_range) & _within(angle, self.env._healthy_angle_range)

    def outcome(self, velocity: Array, action: Array) -> Outcome:
        return self._surviving(self._running(velocity, action), self.healthy())


class Hopper(Walker2d):
    def healthy(self) -> Array:
        state = self.xp.concatenate([self.qpos[:, 2:], self.qvel], axis=1)
        return super().healthy() & _within(state, self.env._healthy_state_range).all(1)


class Ant(MujocoTask):
    sees = MujocoTask.sees + "; orientation is a quaternion, so it cannot count turns"
    derived = ("xpos",)
    needs_forces = True
    hidden = 2

    def observe(self) -> Array:
        if not self.env._include_cfrc_ext_in_observation:
            return self.kinematic()
        return self.xp.concatenate(
            [self.kinematic(), self._clipped()[:, 1:].reshape(self.batch.nsim, -1)], axis=1
        )

    def travel(self) -> Array:
        return copy_of(self._body(self.env._main_body)[:, 0])

    def outcome(self, velocity: Array, action: Array) -> Outcome:
        terms = self._running(velocity, action)
        terms["contact"] = -self.env._contact_cost_weight * _squares(self._clipped())
        low, high = self.env._healthy_z_range
        return self._surviving(terms, (low <= self.qpos[:, 2]) & (self.qpos[:, 2] <= high))

    def _clipped(self) -> Array:
        return self.xp.clip(self.forces, *self.env._contact_force_range)


class Humanoid(MujocoTask):
    sees = Ant.sees
    derived = ("xipos", "cinert", "cvel", "qfrc_actuator")
    needs_forces = True
    hidden = 2

    def observe(self) -> Array:
        blocks = {
            "cinert": self.batch.cinert[:, 1:],
            "cvel": self.batch.cvel[:, 1:],
            "qfrc_actuator": self.batch.qfrc_actuator[:, 6:],
            "cfrc_ext": self.forces[:, 1:],
        }
        shown = [b for name, b in blocks.items() if getattr(self.env, f"_include_{name}_in_observation")]
        return self.xp.concatenate([self.kinematic(), *(b.reshape(len(b), -1) for b in shown)], axis=1)

    def travel(self) -> Array:
        return self.batch.xipos[:, :, 0] @ self._shares

    def outcome(self, velocity: Array, action: Array) -> Outcome:
        terms = self._running(velocity, action)
        cost = self.env._contact_cost_weight * _squares(self.forces)
        terms["contact"] = -self.xp.clip(cost, *self.env._contact_cost_range)
        return self._surviving(terms, _within(self.qpos[:, 2], self.env._healthy_z_range))


class HumanoidStandup(Humanoid):
    upright = (0.5**0.5, 0.0, 0.5**0.5, 0.0)  # its model is drawn lying on its back

    def outcome(self, velocity: Array, action: Array) -> Outcome:
        cost = self.env._impact_cost_weight * _squares(self.forces)
        terms = {
            "height": self.qpos[:, 2] / self.batch.model.opt.timestep,
            "ctrl": -self.env._ctrl_cost_weight * _squares(action),
            "impact": -self.xp.clip(cost, *self.env._impact_cost_range),
            "survive": 1.0 * ~self._never,
        }
        return terms, self._never


class InvertedPendulum(MujocoTask):
    sees = "the positions and velocities of the cart and of every pole"

    def kinematic(self) -> Array:
        return self.xp.concatenate([self.qpos, self.qvel], axis=1)

    def outcome(self, velocity: Array, action: Array) -> Outcome:
        fallen = self.xp.abs(self.qpos[:, 1]) > 0.2
        return {"survive": 1.0 * ~fallen}, fallen


class InvertedDoublePendulum(MujocoTask):
    sees = InvertedPendulum.sees
    derived = ("site_xpos", "qfrc_constraint")

    def kinematic(self) -> Array:
        angles, push = self.qpos[:, 1:], self.xp.clip(self.batch.qfrc_constraint[:, :1], -10, 10)
        columns = [
            self.qpos[:, :1],
            self.xp.sin(angles),
            self.xp.cos(angles),
            self.xp.clip(self.qvel, -10, 10),
            push,
        ]
        return self.xp.concatenate(columns, axis=1)

    def outcome(self, velocity: Array, action: Array) -> Outcome:
        x, _, z = self.batch.site_xpos[:, 0].T
        terms = {
            "survive": (z > 1) * float(self.env._healthy_reward),
            "distance": -(0.01 * x**2 + (z - 2) ** 2),
            "velocity": -(1e-3 * self.qvel[:, 1] ** 2 + 5e-3 * self.qvel[:, 2] ** 2),
        }
        return terms, z <= 1


class Reacher(MujocoTask):
    sees = "its joints' sines, cosines and speeds, the random target, and the fingertip's offset from it"
    derived = ("xpos",)
    roles: ClassVar = {"tip": ("fingertip",), "target": ("target",)}

    def kinematic(self) -> Array:
        angles, offset = self.qpos[:, :2], self._body("fingertip") - self._body("target")
        columns = [
            self.xp.cos(angles),
            self.xp.sin(angles),
            self.qpos[:, 2:],
            self.qvel[:, :2],
            offset[:, :2],
        ]
        return self.xp.concatenate(columns, axis=1)

    def outcome(self, velocity: Array, action: Array) -> Outcome:
        distance = self.xp.linalg.norm(self._body("fingertip") - self._body("target"), axis=1)
        terms = {
            "distance": -self.env._reward_dist_weight * distance,
            "ctrl": -self.env._reward_control_weight * _squares(action),
        }
        return terms, self._never


class Pusher(MujocoTask):
    sees = "its joints' angles and velocities, and the positions of its tip, the object and the goal"
    derived = ("xpos",)
    roles: ClassVar = {"tip": ("tips_arm",), "target": ("goal",), "load": ("object",)}

    def kinematic(self) -> Array:
        places = [self._body(name) for name in ("tips_arm", "object", "goal")]
        return self.xp.concatenate([self.qpos[:, :7], self.qvel[:, :7], *places], axis=1)

    def outcome(self, velocity: Array, action: Array) -> Outcome:
        def gap(name: str) -> Array:
            return self.xp.linalg.norm(self._body("object") - self._body(name), axis=1)

        terms = {
            "near": -self.env._reward_near_weight * gap("tips_arm"),
            "distance": -self.env._reward_dist_weight * gap("goal"),
            "ctrl": -self.env._reward_control_weight * _squares(action),
        }
        return terms, self._never


TASKS: dict[str, type[MujocoTask]] = {
    f"{task.__name__}-v5": task
    for task in (
        Ant,
        HalfCheetah,
        Hopper,
        Humanoid,
        HumanoidStandup,
        InvertedDoublePendulum,
        InvertedPendulum,
        Pusher,
        Reacher,
        Swimmer,
        Walker2d,
    )
}
