"""The robot's side of the link: the handshake, start-up, limits and watchdog, around any `Hardware`."""

import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from pydantic import ValidationError

from p2p.console.robot_protocol import (
    LONGEST_STEP,
    MOST_BYTES,
    MOVING,
    PORT,
    TIMEOUT,
    TO_ROBOT,
    VERSION,
    Control,
    Hello,
    Mode,
    Packet,
    Refusal,
    RobotState,
    Sensed,
)
from p2p.errors import InputError

HOME_SECONDS = 2.0
LEASE_SECONDS = 1.0
"""A console that has been silent for this long no longer keeps others out."""
MOST_PACKETS = 64
"""Read in one tick, so that a flood cannot hold up the watchdog."""


@dataclass(frozen=True)
class JointLimits:
    """The robot's own, which no console can exceed. Each has an entry for each joint."""

    names: list[str]
    low: np.ndarray
    high: np.ndarray
    max_kp: np.ndarray
    max_kd: np.ndarray
    damping: np.ndarray
    """The kd that lets it sink gently."""


class Hardware(Protocol):
    limits: JointLimits

    def read(self) -> Sensed:
        """Waits for the next reading, which must come within 10 ms."""

    def write(self, target: np.ndarray, kp: np.ndarray, kd: np.ndarray) -> None:
        """For the motors' own PD law."""


class RobotServer:
    """`report` is told the time, the mode and any reason at each change of mode, and must not block."""

    def __init__(
        self,
        hardware: Hardware,
        host: str = "127.0.0.1",
        port: int = PORT,
        report: Callable[[float, Mode, str], None] = lambda time, mode, reason: None,
    ) -> None:
        self._hardware, self._limits, self._report = hardware, hardware.limits, report
        self.socket = _listen(host, port)
        self.mode: Mode = "limp"
        self.sensed = hardware.read()
        self._peer: Any = None
        self._control: Control | None = None
        self._link, self._reason, self._stops, self._received, self._sent = "", "", 0, -1, 0
        self.heard = self._spoke = self._due = self._dt = self._home_began = 0.0
        self._home_from = np.array(self.sensed.position)

    def run(self) -> None:
        """Whatever ends it, the motors are left in damping."""
        try:
            while True:
                self.tick()
        finally:
            self._damp("The robot's process ended.")
            self._write()
            self.socket.close()

    def tick(self) -> None:
        self.sensed = sensed = self._hardware.read()
        numbers = [sensed.time, *sensed.quat, *sensed.gyro, *sensed.position, *sensed.speed, *sensed.torque]
        # Before the packets, so that one which ends a long silence cannot hide it.
        if not sensed.time - self.heard < TIMEOUT:
            self._damp(f"The robot had no timely packet for {1000 * TIMEOUT:g} ms.")
        self.receive()
        if not np.isfinite(numbers).all():
            self._damp("A sensor's reading is not finite.")
        if self.mode == "homing" and sensed.time - self._home_began >= HOME_SECONDS:
            self._enter("holding")
        self._write()
        if self.linked and sensed.time >= self._due - 1e-6:
            self._due = max(self._due + self._dt, sensed.time + self._dt / 2)
            self._send_state()

    @property
    def linked(self) -> bool:
        return self._peer is not None and self.sensed.time - self._spoke < LEASE_SECONDS

    def receive(self) -> None:
        for _ in range(MOST_PACKETS):
            try:
                data, sender = self.socket.recvfrom(MOST_BYTES)
                packet = TO_ROBOT.validate_json(data)
            except OSError:
                return
            except ValidationError:
                if sender == self._peer:
                    self._damp("A packet was malformed, or held a number that is not finite.")
                continue
            if isinstance(packet, Hello):
                self._greet(packet, sender)
            elif (sender, packet.link) == (self._peer, self._link) and packet.seq > self._received:
                self._obey(packet)

    def _greet(self, hello: Hello, sender: Any) -> None:
        if reason := self._why_refused(hello, sender):
            self._send(Refusal(reason=reason), sender)
        elif not self.linked:
            self._peer, self._link, self._dt, self._received = sender, secrets.token_hex(8), hello.dt, -1
            self.heard = self._spoke = self._due = self.sensed.time

    def _why_refused(self, hello: Hello, sender: Any) -> str:
        if self.linked and sender != self._peer:
            return "Another console has it. Close that one first."
        if hello.version != VERSION:
            return (
                f"It speaks version {VERSION} of the protocol, not {hello.version}. Upgrade the older side."
            )
        if hello.joints != self._limits.names:
            return (
                f"Its joints are {', '.join(self._limits.names)}, and the policy's are "
                f"{', '.join(hello.joints)}. Give its adapter the policy's names and order."
            )
        if not 0 < hello.dt <= LONGEST_STEP:
            return f"Its watchdog needs a step every {LONGEST_STEP:g} s or less. Train with a shorter one."
        return ""

    def _obey(self, control: Control) -> None:
        now = self.sensed.time
        self._received, self._spoke = control.seq, now
        if control.seen > now or {*map(len, (control.target, control.kp, control.kd))} != {
            len(self._limits.names)
        }:
            self._damp("A packet had a time from the future, or the wrong number of joints.")
            return
        self.heard = max(self.heard, control.seen)
        if control.do in ("stop", "leave"):
            self._damp("The console stopped it.")
            self._peer = None if control.do == "leave" else self._peer
        elif control.stops == self._stops and now - control.seen < TIMEOUT:
            if control.do == "home" and self.mode not in MOVING:
                self._home_from, self._home_began, self._control = (
                    np.array(self.sensed.position),
                    now,
                    control,
                )
                self._enter("homing")
            elif control.do == "run" and self.mode in ("holding", "running"):
                self._control = control
                self._enter("running")

    def _damp(self, reason: str) -> None:
        if self.mode in MOVING:
            self._stops, self._reason, self._control = self._stops + 1, reason, None
            self._enter("damping")

    def _enter(self, mode: Mode) -> None:
        if mode != self.mode:
            self.mode = mode
            self._report(self.sensed.time, mode, self._reason if mode == "damping" else "")

    def _write(self) -> None:
        limits, control = self._limits, self._control
        target = kp = kd = np.zeros(len(limits.names))
        if control:
            target, kp, kd = np.array([control.target, control.kp, control.kd])
            kp, kd = kp.clip(0, limits.max_kp), kd.clip(0, limits.max_kd)
        elif self.mode == "damping":
            kd = limits.damping
        target = target.clip(limits.low, limits.high)
        if self.mode == "homing":
            share = (1 - np.cos(np.pi * (self.sensed.time - self._home_began) / HOME_SECONDS)) / 2
            target = (self._home_from + share * (target - self._home_from)).clip(limits.low, limits.high)
        self._hardware.write(target, kp, kd)

    def _send_state(self) -> None:
        self._sent += 1
        # Unchecked, since the console must hear of a reading that is not finite.
        state = RobotState.model_construct(
            **dict(self.sensed),
            link=self._link,
            seq=self._sent,
            heard=self.heard,
            mode=self.mode,
            stops=self._stops,
            reason=self._reason,
        )
        self._send(state, self._peer)

    def _send(self, packet: Packet, address: Any) -> None:
        with suppress(OSError):  # the same as a lost packet
            self.socket.sendto(packet.model_dump_json().encode(), address)


def _listen(host: str, port: int) -> socket.socket:
    listening = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        listening.bind((host, port))
    except OSError as error:
        listening.close()
        raise InputError(
            f"The robot cannot listen on {host}:{port}: {error.strerror}. Give another --host or --port."
        ) from error
    listening.setblocking(False)
    return listening
