"""The console's side of the link to a robot: the handshake, what it is asked to do, and a watchdog."""

import select
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

import numpy as np
from pydantic import ValidationError

from p2p.console.policies import OnWait, keep_waiting
from p2p.console.robot_protocol import (
    MOST_BYTES,
    MOVING,
    PORT,
    TIMEOUT,
    TO_CONSOLE,
    Control,
    Hello,
    Packet,
    Refusal,
    RobotState,
)
from p2p.envs.robot import Robot
from p2p.envs.sensors import IMU, JOINTS, Sensors
from p2p.errors import InputError

CONNECT_SECONDS, RETRY_SECONDS = 2.0, 0.1
SILENCE_SECONDS = TIMEOUT
MOST_PACKETS = 1024


@dataclass(frozen=True)
class Servos:
    """A deployable robot's joints as the link orders them: as its actions, and then any without a motor."""

    names: list[str]
    home: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray
    kp: np.ndarray
    kd: np.ndarray

    @classmethod
    def of(cls, robot: Robot) -> "Servos":
        if not robot.deployable:
            raise InputError(
                "This session's policies read the simulator's true state, which a robot cannot sense. "
                "Train one with `--deployable`."
            )
        if unsent := set(robot.sensors) - {*IMU, *JOINTS}:
            raise InputError(
                f"The policy reads {', '.join(sorted(unsent))}, which the link to a robot does not carry. "
                "Take it out of `[deploy]` in the robot's TOML file, and train again."
            )
        sensors = Sensors(robot)
        names = [joint.name for joint in sensors.joints]
        for index, actuator in enumerate(robot.actuators):
            if actuator.kind != "position" or names[index : index + 1] != [actuator.joint]:
                raise InputError(
                    f"The link to a robot carries joint targets, and the actuator of {actuator.joint} is not "
                    "the position servo of one joint. Make it one in the model, and train again."
                )
        low, high = np.array([joint.limits or (-np.inf, np.inf) for joint in sensors.joints]).T
        driven = np.array([(a.scale, a.stiffness, a.damping) for a in robot.actuators])
        scale, kp, kd = np.pad(driven, [(0, len(names) - len(driven)), (0, 0)]).T
        return cls(names, sensors.default.astype(float), scale, low, high, kp, kd)

    def target(self, action: np.ndarray) -> np.ndarray:
        moves = self.scale * np.pad(action, (0, len(self.names) - len(action)))
        return (self.home + moves).clip(self.low, self.high)


class RobotLink:
    """Once connected it never waits. It has no thread, so a console that hangs stops feeding the watchdog."""

    def __init__(self, address: str, servos: Servos, dt: float, on_wait: OnWait = keep_waiting) -> None:
        self._servos, self._dt, self._socket = servos, dt, _connect(address)
        self._do: Literal["stop", "home", "run", "leave"] = "stop"
        self._target, self._seq, self._stops = servos.home, 0, 0
        self.reason = ""
        """Why it stopped."""
        try:
            self.state = self._greet(address, on_wait)
        except Exception:
            self._socket.close()
            raise
        self._received_at = time.monotonic()
        self.send()

    @property
    def moving(self) -> bool:
        return self._do in ("home", "run")

    @property
    def silent(self) -> bool:
        return time.monotonic() - self._received_at > SILENCE_SECONDS

    def receive(self) -> int:
        """Takes the newest `state`, and returns by how many it has advanced. Answer it with `send`."""
        before, now = self.state.seq, time.monotonic()
        for data in self._waiting():
            try:
                state = TO_CONSOLE.validate_json(data)
            except ValidationError:
                self.stop("A packet from the robot was malformed, or held a number that is not finite.")
                continue
            if isinstance(state, RobotState) and state.link == self.state.link and state.seq > self.state.seq:
                if self._sound(state):
                    self.state, self._received_at = state, now
                else:
                    self.stop("The robot sent the wrong number of joints, or no unit quaternion.")
        state = self.state
        if state.stops != self._stops:
            self.stop(state.reason)
        elif state.time - state.heard >= TIMEOUT:
            self.stop("Packets reach the robot late, or not at all.")
        elif now - self._received_at > SILENCE_SECONDS:
            self.stop(f"The console had no packet from the robot for {1000 * TIMEOUT:g} ms.")
        if state.seq == before and now - self._sent_at > 2 * self._dt:
            self.send()  # a robot that has heard nothing for long sends nothing until it does
        return state.seq - before

    def home(self) -> None:
        if self.moving or self.state.mode in MOVING:
            raise InputError("The robot had not stopped yet. Press Home once it is in damping.")
        self._do, self._target, self._stops, self.reason = "home", self._servos.home, self.state.stops, ""
        self.send()

    def run(self, action: np.ndarray) -> None:
        if self.moving:
            self._do, self._target = "run", self._servos.target(action)
        self.send()

    def stop(self, reason: str) -> None:
        if self.moving:
            self._do, self.reason = "stop", reason
            self.send()

    def send(self) -> None:
        self._seq, self._sent_at = self._seq + 1, time.monotonic()
        self._send(
            Control(
                link=self.state.link,
                seq=self._seq,
                seen=self.state.time,
                do=self._do,
                stops=self._stops,
                target=self._target.tolist(),
                kp=self._servos.kp.tolist(),
                kd=self._servos.kd.tolist(),
            )
        )

    def close(self) -> None:
        self._do = "leave"
        self.send()
        self._socket.close()

    def _greet(self, address: str, on_wait: OnWait) -> RobotState:
        began, name = time.monotonic(), f"The robot at {address}"
        while (seconds := time.monotonic() - began) < CONNECT_SECONDS:
            on_wait(name, seconds)
            self._send(Hello(joints=self._servos.names, dt=self._dt))
            select.select([self._socket], [], [], RETRY_SECONDS)
            for data in self._waiting():
                with suppress(ValidationError):
                    if isinstance(answer := TO_CONSOLE.validate_json(data), Refusal):
                        raise InputError(f"{name} refused. {answer.reason}")
                    if self._sound(answer):
                        return answer
                raise InputError(f"{name} answered with no valid state. Check its adapter and its sensors.")
            time.sleep(RETRY_SECONDS)
        raise InputError(f"{name} does not answer. Start it, or the test robot with `p2p robot ID`.")

    def _sound(self, state: RobotState) -> bool:
        counts = {len(values) for values in (state.position, state.speed, state.torque)}
        return counts == {len(self._servos.names)} and bool(abs(np.linalg.norm(state.quat) - 1) < 0.1)

    def _waiting(self) -> list[bytes]:
        found: list[bytes] = []
        with suppress(OSError):  # there are no more, or nothing listens there
            while len(found) < MOST_PACKETS:
                found.append(self._socket.recv(MOST_BYTES))
        return found

    def _send(self, packet: Packet) -> None:
        with suppress(OSError):  # the same as a lost packet
            self._socket.send(packet.model_dump_json().encode())


def _connect(address: str) -> socket.socket:
    """Being connected, it takes packets from that address alone."""
    connected = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        parts = urlsplit(f"//{address.strip()}")
        if not parts.hostname or parts.path or parts.port == 0 or "@" in parts.netloc:
            raise ValueError("it is not HOST:PORT")
        connected.connect((parts.hostname, parts.port or PORT))
    except (OSError, ValueError) as error:
        connected.close()
        raise InputError(
            f"{address!r} is not a robot's address: {error}. Give one such as 127.0.0.1:{PORT}."
        ) from error
    connected.setblocking(False)
    return connected
