"""The robot's side, ticked by hand, against packets over loopback."""

import json
import socket

import numpy as np
import pytest

from p2p.console import robot_server
from p2p.console.mujoco_robot import MujocoRobot
from p2p.console.robot_server import RobotServer
from p2p.envs.catalog import Env
from p2p.envs.conditions import Conditions
from tests.mjcf.models import write_dog

HOME = [0.6, -1.2] * 4


class WatchedRobot(MujocoRobot):
    broken = False

    def read(self):
        self._due = 0  # as fast as it goes
        sensed = super().read()
        return sensed.model_copy(update={"gyro": (np.nan, 0.0, 0.0)}) if self.broken else sensed

    def write(self, target, kp, kd):
        self.target, self.kp, self.kd = target, kp, kd
        super().write(target, kp, kd)


class Sender:
    def __init__(self, server):
        self.server, self.socket, self.seq = server, socket.socket(socket.AF_INET, socket.SOCK_DGRAM), 0
        self.socket.connect(server.socket.getsockname())
        self.socket.settimeout(60)

    def send(self, **packet):
        self.socket.send(json.dumps(packet).encode())
        self.server.tick()

    def hello(self, **changes):
        self.send(
            **{"kind": "hello", "version": 1, "joints": self.server._limits.names, "dt": 0.02} | changes
        )
        answer = json.loads(self.socket.recv(65_507))
        self.link = answer.get("link")
        return answer

    def control(self, do, **changes):
        self.seq += 1
        packet = {"kind": "control", "link": self.link, "seq": self.seq, "seen": self.server.sensed.time}
        self.send(**packet | {"do": do, "stops": 0, "target": HOME, "kp": [60] * 8, "kd": [1] * 8} | changes)
        return self.server.mode


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dog")
    return Env.named(str(write_dog(folder))).under(Conditions(deployable=True)).keep(folder)


@pytest.fixture
def parts(env, monkeypatch):
    monkeypatch.setattr(robot_server, "HOME_SECONDS", 0.4)
    server = RobotServer(robot := WatchedRobot(env), port=0)
    console, stranger = Sender(server), Sender(server)
    with server.socket, console.socket, stranger.socket:
        yield robot, server, console, stranger


@pytest.fixture
def running(parts):
    console = parts[2]
    console.hello()
    while console.control("home") != "holding":
        pass
    assert console.control("run") == "running"
    return parts


def test_it_starts_limp_and_runs_only_after_a_smooth_move_home(parts):
    robot, server, console, _ = parts
    console.hello()
    assert {console.control("run") for _ in range(150)} == {"limp"}
    assert not robot.kp.any() and not robot.kd.any()
    targets = [np.clip(server.sensed.position, robot.limits.low, robot.limits.high)]
    assert console.control("home") == "homing"
    while console.control("run") == "homing":
        targets.append(robot.target)
    way = np.abs(targets[0] - HOME).max()
    assert way > 0.3 and np.abs(np.diff([*targets, robot.target], axis=0)).max() < 0.03 * way
    np.testing.assert_allclose(robot.target, HOME)


def test_targets_and_gains_are_held_to_the_robots_own_limits(running):
    robot, _, console, _ = running
    console.control("run", target=[9, -9] * 4, kp=[1e6] * 8, kd=[-1] * 8)
    assert robot.target.tolist() == [2, -2.5] * 4 and robot.kp.tolist() == [60] * 8 and not robot.kd.any()


@pytest.mark.parametrize(
    "fault",
    [{"target": [np.nan] * 8}, {"kp": [np.inf] * 8}, {"kd": [1]}, {"seen": 1e9}, {"do": "stop"}, "sensor"],
)
def test_after_a_fault_only_a_new_request_for_home_moves_it(running, fault):
    robot, _, console, _ = running
    robot.broken = fault == "sensor"
    assert console.control(**{"do": "run"} | ({} if robot.broken else fault)) == "damping"
    assert not robot.kp.any() and robot.kd.all()
    robot.broken = False
    assert {console.control("run"), console.control("home"), console.control("run", stops=1)} == {"damping"}
    assert console.control("home", stops=1) == "homing"


def test_repeated_packets_and_other_senders_neither_move_it_nor_feed_its_watchdog(running):
    robot, server, console, stranger = running
    began, last, other = server.heard, console.seq, [0.0] * 8
    assert "Another console" in stranger.hello()["reason"]
    stranger.link, stranger.seq = console.link, last + 1000
    stranger.send(kind="nonsense")
    assert stranger.control("stop") == "running"
    while server.mode == "running":
        assert robot.target.tolist() == HOME
        console.control("run", seq=last, target=other)
        console.control("run", link="an earlier one", target=other)
        stranger.control("run", target=other)
    assert 0.08 < server.sensed.time - began < 0.11  # the loop ticks three times
    while server.linked:
        server.tick()
    assert stranger.hello()["mode"] == "damping"


def test_the_handshake_names_what_differs(parts):
    robot, _, console, _ = parts
    assert "names and order" in console.hello(joints=robot.limits.names[::-1])["reason"]
    assert "version 1" in console.hello(version=2)["reason"]
    assert "shorter" in console.hello(dt=0.1)["reason"]
    assert console.hello()["mode"] == "limp"
