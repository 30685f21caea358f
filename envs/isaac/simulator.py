"""An Isaac Lab task as a `Simulator`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from p2p.envs import quaternions
from p2p.envs.arrays import Array, on_host
from p2p.envs.isaac import curricula, loader
from p2p.envs.isaac.adapter import TaskAdapter
from p2p.envs.isaac.anatomy import variant_count, variants
from p2p.envs.isaac.contacts import Contacts
from p2p.envs.isaac.kinematics import Bodies, IsaacKinematics, read_state, velocity_between, write_state
from p2p.envs.isaac.tasks import TaskInfo
from p2p.envs.rotation import euler, from_euler, multiply, unwrap
from p2p.envs.simulator import Law, StepResult

ANGLES = ("roll", "pitch", "yaw")
BLOWN_UP = 1e6
POSE_AS_WXYZ = [0, 1, 2, 6, 3, 4, 5]


class IsaacSimulator:
    """See `p2p.envs.simulator.OnDevice`. If another task closes it, it is rebuilt on its next use."""

    def __init__(
        self,
        info: TaskInfo,
        num_envs: int,
        seed: int,
        stock: bool,
        state: bool = True,
        device: str = "cpu",
        training: bool = False,
        nominal: bool = False,
    ) -> None:
        # Reading contacts slows a small task. With nothing to touch, training waits until it asks.
        self._sensing = state and (not training or bool(info.robot.freedoms or info.robot.objects))
        self.robot, self.num_envs, self.device = info.robot, num_envs, torch.device(device)
        self._info, self._seed, self._stock, self._state = info, seed, stock, state
        # The task's own curricula can advance only on its own reward.
        self._training, self._at_end = training, not (training and stock)
        self._nominal = nominal
        self._all = torch.arange(num_envs, device=device)
        self._angles = torch.zeros(num_envs, 3, device=device)
        self._action, self._prev_action = torch.zeros(2, num_envs, len(self.robot.actuators), device=device)
        self._suspended: dict[str, np.ndarray] | None = None
        self._build()
        self._observation = self._adapter.observe()
        self.reset(np.arange(num_envs))

    @property
    def observation(self) -> np.ndarray:
        return on_host(self._observation)

    def _build(self) -> None:
        info, layout = self._info, self._info.layout
        cfg, _ = loader.configure(info.id, info.kwargs)
        cfg.sim.device, cfg.scene.num_envs, cfg.seed = str(self.device), self.num_envs, self._seed
        if self._at_end:
            curricula.move_to_end(cfg, self._training)
            loader.override(cfg, info.kwargs)  # what a person has set stands
        if self._nominal:
            loader.drop_body_randomisers(cfg)
        self.task = env = loader.build(info.id, cfg, self._suspend)
        if self._at_end:
            curricula.hold_at_end(env)
        env.reset()
        self._adapter, self._bodies = TaskAdapter(env, layout.groups, self._stock), Bodies(env, layout)
        self._contacts = Contacts(env, layout) if self._sensing else None
        self._variants = [self._floats(variants(env))[:, None]] if variant_count(env) > 1 else []
        self._now = IsaacKinematics(self._bodies)

    def _suspend(self) -> None:
        self._suspended = self.snapshot()

    def _resume(self) -> None:
        if (suspended := self._suspended) is not None:
            self._suspended = None
            with torch.random.fork_rng([]):  # building seeds the generator that the learner draws from
                self._build()
                self.restore(suspended)

    def reset(self, ids: np.ndarray, seeds: Sequence[int] | None = None, clock: Any = 0.0) -> None:
        self._begin(self._restart(ids, seeds), clock)

    def start_from(
        self,
        ids: np.ndarray,
        qpos: np.ndarray,
        qvel: np.ndarray,
        clock: Any = 0.0,
        angles: np.ndarray | None = None,
    ) -> None:
        rows = self._restart(ids)
        write_state(self._bodies, rows, self._floats(qpos), self._floats(qvel))
        self._begin(rows, clock, moved=True)
        if angles is not None:
            self._angles[rows] = self._floats(angles)

    def _restart(self, ids: np.ndarray, seeds: Sequence[int] | None = None) -> Tensor:
        self._resume()
        rows = torch.as_tensor(ids, device=self.device)
        if seeds is None:
            self._adapter.reset(rows)
        else:
            for row, seed in zip(rows.split(1), seeds, strict=True):
                torch.manual_seed(int(seed))
                self._adapter.reset(row)
        self._bodies.align_with_robot(rows)
        return rows

    def _begin(self, rows: Tensor, clock: Any, moved: bool = False) -> None:
        self.task.episode_length_buf[rows] = (self._floats(clock) / self.robot.dt).round().long()
        self._action[rows] = self._prev_action[rows] = 0
        if self._contacts:
            self._contacts.clear(rows)
        self._now = IsaacKinematics(self._bodies)
        if self._bodies.floats:
            self._angles[rows] = euler(quaternions.matrix(self._now.root_quat[rows]))
        self._observation[rows] = self._adapter.observe(moved)[rows]

    def qpos_of(self, shift: np.ndarray, angles: np.ndarray, joint_pos: np.ndarray) -> np.ndarray:
        qpos, layout = np.tile(self.read("qpos")[0].astype(float), (len(shift), 1)), self._info.layout
        if floats := self._bodies.floats:
            qpos[:, :3] = shift + on_host(self._bodies.robot.data.default_root_pose.torch[0, :3])
            if self.robot.feet:
                qpos[:, 2] = shift[:, 2] + layout.floor + self.robot.standing_height
            qpos[:, 3:7] = multiply(from_euler(angles).as_quat(scalar_first=True), np.array(layout.home[0]))
        qpos[:, 7 * floats :][:, : joint_pos.shape[1]] = joint_pos
        return qpos

    def qvel_between(self, before: np.ndarray, after: np.ndarray, seconds: float) -> np.ndarray:
        self._resume()
        return velocity_between(self._bodies, before, after, seconds)

    def push(self, force: Array, torque: Array) -> None:
        self._resume()
        # From each episode's own axes to the scene's.
        forces, torques = (self._floats(each)[:, None] @ self._bodies.turn.mT for each in (force, torque))
        root = torch.tensor([self._info.layout.root], dtype=torch.int32, device=self.device)
        self._bodies.robot.permanent_wrench_composer.set_forces_and_torques_index(
            forces, torques, body_ids=root, is_global=True
        )

    def step(self, action: np.ndarray) -> StepResult:
        step = self.follow(lambda _: action, 1)
        terms = {name: on_host(values) for name, values in step.terms.items()}
        return StepResult(on_host(step.diverged), terms, on_host(step.terminated))

    def follow(self, law: Law, steps: int) -> StepResult:
        self._resume()
        self._prev_action = self._action
        if self._contacts:
            self._contacts.begin_step()
        for _ in range(steps):
            self._action = self._floats(law(self._field))
            self._observation = self._adapter.step(self._action.clone())
            self._now = now = IsaacKinematics(self._bodies)
            if self._state and self._bodies.floats:
                facing = quaternions.matrix(now.root_quat)
                self._angles = unwrap(self._angles, facing, now.root_ang_vel, self.robot.dt).contiguous()
        speed = self._bodies.gather("body_com_vel_w").abs().flatten(1).sum(1)
        diverged = ~((speed < BLOWN_UP) & self._observation.isfinite().all(1))
        paid, ended = self._adapter.outcome() if self._stock else ({}, torch.zeros_like(diverged))
        step = StepResult(diverged, {name: values.clone() for name, values in paid.items()}, ended.clone())
        # Isaac Lab resets by index, so it waits for the device here, as its own step does.
        if len(ids := np.flatnonzero(on_host(diverged))):
            self.reset(
                ids, clock=self.read("time")[ids]
            )  # a reward still runs on them, and needs finite states
        return step

    def check(self) -> None:
        """Isaac Lab reports its own faults."""

    def tensor(self, field: str) -> Tensor:
        self._resume()
        return self._field(field).clone()

    def read(self, field: str) -> np.ndarray:
        self._resume()
        return on_host(self._field(field))

    def _field(self, field: str) -> Tensor:
        if field in ("qpos", "qvel", "sim_state"):
            qpos, qvel = read_state(self._bodies, self._now)
            frame = [self.task.scene.env_origins, self._bodies.heading[:, None]]
            return {"qpos": qpos, "qvel": qvel}.get(
                field, torch.cat([*frame, qpos, qvel, *self._variants], dim=1)
            )
        if field == "observation":
            return self._observation
        if field == "time":
            return self.task.episode_length_buf * self.robot.dt
        if field in ("action", "prev_action"):
            return getattr(self, f"_{field}")
        if not self._state:
            raise RuntimeError(f"{field} is not tracked: the simulator was opened with state=False.")
        if field in ANGLES:
            return self._angles[:, ANGLES.index(field)]
        match field:
            case "contact_force":
                return self._sensed().force
            case "contact":
                return self._sensed().force > 0
            case "grazed":
                return self._sensed().touched & (self._sensed().force == 0)
            case "pair_force":
                return self._sensed().pair_force @ self._bodies.turn[:, None]
            case "commands":
                poses = self._info.layout.targets
                rows = (
                    row[:, POSE_AS_WXYZ] if name in poses else row.reshape(len(row), -1)
                    for name, row in self._adapter.commands().items()
                )
                return torch.cat([row.float() for row in rows], 1)
        return getattr(self._now, field)

    def _sensed(self) -> Contacts:
        if not self._contacts:
            self._sensing = True
            self._contacts = Contacts(self.task, self._info.layout)
        return self._contacts

    def _floats(self, values: Any) -> Tensor:
        if isinstance(values, Tensor):
            return values.to(self.device, torch.float32, copy=True)
        return torch.tensor(np.asarray(values, np.float32), device=self.device)

    def _carried(self) -> dict[str, Tensor]:
        own = {"angles": self._angles, "action": self._action, "prev_action": self._prev_action}
        if self._contacts:
            own |= {name: getattr(self._contacts, name) for name in ("pair_force", "force", "touched")}
        return own | {"heading": self._bodies.heading} | self._adapter.env_tensors()

    def snapshot(self) -> dict[str, np.ndarray]:
        """The solver's warm start and the sensors' past are left out: a run goes on closely, not exactly."""
        self._resume()
        return {name: on_host(value) for name, value in self._carried().items()} | {
            "observation": self.observation,
            "qpos": self.read("qpos"),
            "qvel": self.read("qvel"),
            "steps": np.array([self.task.common_step_counter]),
        }

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self._resume()
        for name, value in self._carried().items():
            if name in snapshot and snapshot[name].shape == value.shape:
                value.copy_(torch.from_numpy(snapshot[name]))
        self._bodies.set_heading(self._bodies.heading)
        write_state(self._bodies, self._all, self._floats(snapshot["qpos"]), self._floats(snapshot["qvel"]))
        if not self._at_end:
            self.task.common_step_counter = int(snapshot["steps"][0])  # curricula go by it
        self._observation, self._now = self._floats(snapshot["observation"]), IsaacKinematics(self._bodies)
