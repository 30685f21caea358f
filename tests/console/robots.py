"""A deployable session that follows commands, its robot in a second process, and a link that can fail."""

import json
import select
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import pytest

import p2p
from tests.mjcf.models import write_dog

REWARD = """
COMMANDS = {"base_velocity": [(-0.5, 1), (-0.5, 0.5), (-1, 1)], "lift": (0.1, 0.3)}
EPISODE_SECONDS = 0.2

def reward(s, p, mem):
    return {"speed": -(s.com_vel[:, 0] - s.command("base_velocity")[:, 0]) ** 2}

def observe(s, p, mem):
    return {"velocity": s.command("base_velocity"), "lift": s.command("lift")}
"""


def copy_joystick_dog(tmp_path_factory, home):
    """It is trained once, for a moment."""
    if not (folder := tmp_path_factory.getbasetemp() / "joystick").exists():
        draft = tmp_path_factory.mktemp("joystick-draft")
        (reward := draft / "reward.py").write_text(REWARD)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("P2P_HOME", str(draft / "home"))
            patch.setenv("MUJOCO_GL", "disable")
            ppo = {"n_envs": 2, "n_steps": 16, "batch_size": 32, "n_epochs": 1}
            p2p.train(env=str(write_dog(draft)), reward=reward, deployable=True, steps=32, ppo=ppo, cores=1)
        (draft / "home").rename(folder)
    return shutil.copytree(folder, home)


class RobotProcess:
    def __init__(self, process, impatience):
        self._process, self.impatience = process, impatience
        self.port = int(process.stdout.readline())
        self.address = f"127.0.0.1:{self.port}"

    def changes(self, count):
        """The next changes of mode, each as its time on the robot's clock, the mode and the reason."""
        return [json.loads(self._process.stdout.readline()) for _ in range(count)]


@contextmanager
def robot_process(env, folder):
    script, impatience = Path(__file__).with_name("patient_robot.py"), folder / "impatient"
    command = [sys.executable, script, json.dumps(asdict(env)), impatience]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield RobotProcess(process, impatience)
        finally:
            process.kill()


class Relay:
    """Passes datagrams between a console and a robot. Its times are on the robot's clock."""

    def __init__(self, port):
        self._robot, self._console = ("127.0.0.1", port), None
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self.address = "{}:{}".format(*self._socket.getsockname())
        self._delays, self.time, self._open, self._lock = {}, 0.0, True, threading.Lock()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._open = False
        self._thread.join()
        self._socket.close()

    def delay(self, **seconds):
        """Of `to_robot` and `to_console`; an infinite one is a cut. Returns the time."""
        with self._lock:
            self._delays = seconds
            return self.time

    def _run(self):
        held = []
        while self._open:
            if select.select([self._socket], [], [], 0.01)[0]:
                data, sender = self._socket.recvfrom(65_507)
                with self._lock:
                    if sender == self._robot:
                        self.time = json.loads(data).get("time", self.time)
                        held.append((self.time + self._delays.get("to_console", 0), data, self._console))
                    else:
                        self._console = sender
                        held.append((self.time + self._delays.get("to_robot", 0), data, self._robot))
            for due, data, address in held:
                if due <= self.time:
                    self._socket.sendto(data, address)
            held = [packet for packet in held if self.time < packet[0] < float("inf")]
