"""The test robot, whose clock waits for the console's answers until the file that it is given exists.

So a loaded machine never trips its watchdog, and a link that a test cuts always does.
"""

import json
import select
import sys
from pathlib import Path

from p2p.console import robot_server
from p2p.console.mujoco_robot import MujocoRobot
from p2p.envs.catalog import Env


class PatientServer(robot_server.RobotServer):
    asked = 0.0

    def _send_state(self):
        self.asked = self.sensed.time
        super()._send_state()

    def tick(self):
        while self.linked and self.heard < self.asked and not Path(sys.argv[2]).exists():
            select.select([self.socket], [], [], 0.01)
            self.receive()
        super().tick()


if __name__ == "__main__":
    robot_server.HOME_SECONDS = 0.2
    robot = MujocoRobot(Env(**json.loads(sys.argv[1])))
    server = PatientServer(robot, port=0, report=lambda *change: print(json.dumps(change), flush=True))
    print(server.socket.getsockname()[1], flush=True)
    server.run()
