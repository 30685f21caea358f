"""A live episode on a robot in another process, whose clock sets the pace."""

import gc

import mujoco
import numpy as np

from p2p.console.episode import LiveEpisode, Takeover, give_commands
from p2p.console.messages import Joystick, ManualInput, RobotStatus
from p2p.console.policies import ActorCritic, OnWait
from p2p.console.robot_link import RobotLink, Servos
from p2p.console.robot_protocol import Sensed
from p2p.envs import rotation
from p2p.envs.catalog import Env
from p2p.envs.sensors import Sensors
from p2p.errors import InputError
from p2p.runner.episodes import Frame, read_frame

UNSENSED = ("root_lin_vel", "com_vel", "part_vel", "part_clearance", "contact_force", "qvel")
WARM_UP_STEPS = 3
MOST_TILT = np.radians(45)


class SensedFrames:
    """Makes frames of what a robot senses. World positions are the posed model's, for pictures only."""

    def __init__(self, env: Env, servos: Servos) -> None:
        self._sim = env.open(1, nominal=True)
        self._sim.reset(np.arange(1), [0])
        self.robot, self._sensors = self._sim.robot, Sensors(self._sim.robot)
        self._order = [servos.names.index(joint.name) for joint in self.robot.joints]
        self._pose(np.zeros(3), np.zeros((1, 3)), servos.home[None, self._order], 0.0)
        self._origin = self._sim.read("root_pos")[0]

    def _pose(self, shift: np.ndarray, angles: np.ndarray, joint_pos: np.ndarray, clock: float) -> None:
        sim = self._sim
        qpos = sim.qpos_of(shift[None], angles, joint_pos)
        sim.start_from(np.arange(1), qpos, 0 * sim.read("qvel"), clock, angles)

    def frame(
        self, sensed: Sensed, commands: np.ndarray | None, last: tuple[Frame, np.ndarray] | None = None
    ) -> Frame:
        """`last` is the frame before and the action taken in it. Without it, this is an episode's first."""
        sim, dt, matrix = self._sim, self.robot.dt, np.zeros((1, 3, 3))
        mujoco.mju_quat2Mat(matrix.reshape(9), np.array(sensed.quat) / np.linalg.norm(sensed.quat))
        position, speed, torque = np.array([sensed.position, sensed.speed, sensed.torque])[
            :, None, self._order
        ]
        gyro, angles, clock = np.array([sensed.gyro]), rotation.euler(matrix), 0.0
        if last:
            before = np.stack([last[0][name] for name in ("roll", "pitch", "yaw")], axis=1)
            angles = rotation.unwrap(before, matrix, matrix @ gyro[0], dt)
            clock = (round(last[0]["time"].item() / dt) + 1) * dt
        if sensed.base_position:
            shift = np.array(sensed.base_position) - self._origin
        else:
            self._pose(shift := np.zeros(3), angles, position, clock)
            shift[2] = -sim.read("part_clearance").min() if self.robot.feet else 0
        self._pose(shift, angles, position, clock)
        give_commands(sim, commands)
        frame = read_frame(sim)
        known = {"joint_vel": speed, "joint_torque": torque, "root_ang_vel": matrix @ gyro[0]}
        known |= {"base_ang_vel": gyro, "projected_gravity": -matrix[:, 2]}
        known |= {"action": last[1][None], "prev_action": last[0]["action"]} if last else {}
        frame |= {name: values.astype(np.float32) for name, values in known.items() if name in frame}
        frame |= {name: np.full_like(frame[name], np.nan) for name in UNSENSED}
        sensors, reading = self._sensors, self._sensors.frame(frame.__getitem__)
        observation = sensors.after(last[0]["observation"], reading) if last else sensors.first(reading)
        return frame | {"observation": observation.astype(frame["observation"].dtype)}


class RobotEpisode(LiveEpisode):
    """It cannot pause or go back, so damping ends it once it has a step."""

    def __init__(
        self, env: Env, servos: Servos, address: str, seconds: float, policy: ActorCritic, on_wait: OnWait
    ) -> None:
        self._frames, still = SensedFrames(env, servos), [0.0] * len(servos.names)
        robot, home = self._frames.robot, servos.home.tolist()
        rest = Sensed(time=0, quat=(1, 0, 0, 0), gyro=(0, 0, 0), position=home, speed=still, torque=still)
        self._shown = self._frames.frame(rest, Joystick().commands(robot))
        super().__init__(robot, 0, self._shown, seconds, policy, None)
        # Starting its worker takes seconds, and its first answers are slow.
        for _ in range(WARM_UP_STEPS):
            policy.predict([self._shown])
        self._link = RobotLink(address, servos, robot.dt, on_wait)
        gc.freeze()  # a full collection over the server's modules takes longer than the watchdog allows
        self.running, self.connected, self._by_hand, self._missed = False, True, False, 0
        self._action: np.ndarray | None = None
        """The one that the robot is taking."""

    @property
    def frame(self) -> Frame:
        return self._shown

    @property
    def moving(self) -> bool:
        return self._link.moving

    def status(self) -> RobotStatus:
        link = self._link
        mode = link.state.mode if self.connected and not link.silent else None
        return RobotStatus(mode=mode, moving=link.moving, reason=link.reason, missed=self._missed)

    def poll(self, hand: ManualInput, joystick: Joystick) -> bool:
        """Answers the robot's newest state, if there is one. Returns whether there was."""
        link, advanced = self._link, self._link.receive()
        if self.running and not link.moving:
            self.stop(link.reason)
        if not advanced:
            return False
        commands, recording = Joystick(values=joystick.values).commands(self.recording.robot), self.recording
        if self._action is not None:
            self._missed += advanced - 1
            self._shown = self._frames.frame(link.state, commands, (self._shown, self._action))
            self._record(self._shown, {})
        else:
            self._shown = self._frames.frame(link.state, commands)
            if not recording.steps:
                recording.frames[0], self.proposal = self._shown, None
        if self.ended:
            self.stop("The episode's time is up.")
        if not self.running:
            link.send()
            return True
        # Control changes hands only here, so that each step is put down to whoever chose its action.
        if self._by_hand:
            self.takeover = self.takeover or Takeover(recording.steps, {})
        elif self.takeover:
            super().accept()
        self._action = self._choose(hand)
        link.run(self._action)
        return True

    def home(self) -> None:
        if self.ended:
            raise InputError("The episode is over. Save it or start another, and then press Home.")
        self._link.home()

    def play(self) -> None:
        if not (self.running or (self.moving and self._link.state.mode == "holding")):
            raise InputError("The policy starts from the home pose. Press Home, and Play once it holds.")
        robot, tilt = self.recording.robot, float(self._shown["part_tilt"][0, 0])
        if not self.running and robot.feet and robot.starts_upright and tilt > MOST_TILT:
            raise InputError(
                f"The robot leans by {np.degrees(tilt):.0f}°, and the policy starts upright. Press Stop, set "
                "it on its feet, and press Home."
            )
        self.running = True

    def stop(self, reason: str) -> None:
        self._link.stop(reason)
        self.running, self._by_hand, self._action = False, False, None
        if self.takeover:
            super().accept()
        if self.recording.steps:
            self.ended = self.ended or "stopped"

    def intervene(self) -> None:
        if not self.running:
            raise InputError("A robot can be taken over only while the policy runs. Press Home, then Play.")
        self._by_hand = True

    def accept(self) -> None:
        self._by_hand = False

    def close(self) -> None:
        if self.connected:
            self.stop("The console left the robot.")
            self._link.close()
            gc.unfreeze()
            self.connected, self.ended = False, self.ended or "stopped"
        super().close()
