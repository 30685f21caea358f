"""Runs this policy in plain MuJoCo. It needs only `pip install mujoco numpy onnxruntime`.

    python play.py --command 0.5 0 0 --seconds 10 --out qpos.npy

deploy.json says what the policy's inputs and outputs are. On a robot, replace `read` and `step`.
"""

import argparse
import itertools
import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import onnxruntime


class Player:
    def __init__(self, folder: Path, yaw: float = 0.0) -> None:
        self.config = config = json.loads((folder / "deploy.json").read_text("utf-8"))
        self.model = model = mujoco.MjSpec.from_file(str(folder / config["robot"])).compile()
        self.data, self.base = mujoco.MjData(model), model.body(config["base"]).id
        for name, values in config["start"].items():
            getattr(self.data, name).flat = values
        if yaw:
            quat = self.data.joint(model.body_jntadr[self.base]).qpos[3:]
            mujoco.mju_mulQuat(quat, np.array([np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]), quat.copy())
        mujoco.mj_forward(model, self.data)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.policy = onnxruntime.InferenceSession(folder / config["policy"], options)
        self.memory = np.zeros(config["memory_size"])  # zeros begin an episode
        self.action, self.pressed = np.zeros(len(config["action_names"])), np.zeros(model.nsensordata)
        self.mean_sensordata = self.data.sensordata.copy()

    def read(self, name: str, command: Sequence[float]) -> Any:
        config, data = self.config, self.data
        turn = data.xmat[self.base].reshape(3, 3) @ config["upright"]  # the base's own axes, as columns
        match name:
            case "obs":
                return np.concatenate([self.read(term["name"], command) for term in config["obs"]])
            case "base_ang_vel":
                return data.cvel[self.base, :3] @ turn
            case "projected_gravity":
                return -turn[2]
            case "joint_pos":
                return [data.joint(j).qpos[0] for j in config["joint_names"]] - np.array(
                    config["default_joint_pos"]
                )
            case "joint_vel":
                return [data.joint(j).qvel[0] for j in config["joint_names"]]
            case "height_scan":
                yaw = np.arctan2(-turn[0, 1], turn[1, 1])
                return [self.height_above(complex(*point) * np.exp(1j * yaw)) for point in config["scan"]]
            case "commands":
                return command
            case "action" | "memory" | "pressed" | "mean_sensordata":
                return getattr(self, name)
        return getattr(data, name)

    def height_above(self, spot: complex) -> float:
        start = self.data.xpos[self.base] + (spot.real, spot.imag, 10)
        ground = np.arange(mujoco.mjNGROUP) == self.config["ground_group"]
        drop = mujoco.mj_ray(
            self.model, self.data, start, (0, 0, -1), ground.astype(np.uint8), True, -1, None
        )
        return drop - 10 if drop >= 0 else start[2] - 10

    def act(self, command: Sequence[float]) -> np.ndarray:
        """Returns the controls. Call it once for each step."""
        inputs = {i.name: i.shape for i in self.policy.get_inputs()}
        # A step leaves what MuJoCo derives one substep behind, and Gymnasium observes it so.
        feed = {
            n: np.array(self.read(n.removeprefix("stepped_"), command)) for n in inputs if "stepped_" in n
        }
        for update in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
            update(self.model, self.data)
        feed |= {name: np.array(self.read(name, command)) for name in inputs.keys() - feed.keys()}
        feed = {name: values.astype(np.float32).reshape(inputs[name]) for name, values in feed.items()}
        [self.action], [ctrl], [self.memory] = self.policy.run(["action", "ctrl", "next_memory"], feed)
        return ctrl

    def step(self, ctrl: np.ndarray) -> None:
        self.data.ctrl, self.pressed[:], self.mean_sensordata[:] = ctrl, 0, 0
        for _ in range(self.config["substeps"]):
            mujoco.mj_step(self.model, self.data)
            self.pressed += abs(self.data.sensordata)
            self.mean_sensordata += self.data.sensordata / self.config["substeps"]
        mujoco.mj_rnePostConstraint(self.model, self.data)

    def play(self, command: Sequence[float], seconds: float) -> Iterator[np.ndarray]:
        """Yields qpos at the start, and after each step."""
        yield self.data.qpos.copy()
        for _ in range(round(seconds / self.config["dt"])):
            self.step(self.act(command))
            yield self.data.qpos.copy()


def in_a_window(player: Player, states: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    import mujoco.viewer

    with mujoco.viewer.launch_passive(player.model, player.data) as viewer:
        began = time.monotonic()
        for state in itertools.takewhile(lambda _: viewer.is_running(), states):
            viewer.sync()
            time.sleep(max(began + player.data.time - time.monotonic(), 0))
            yield state


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--command", type=float, nargs="+", help="VX VY WZ, or as deploy.json lists them")
    parser.add_argument("--seconds", type=float, default=10.0)
    parser.add_argument("--yaw", type=float, default=0.0, help="start turned so many degrees to the left")
    parser.add_argument("--out", type=Path, help="save qpos here, a row for each step")
    parser.add_argument("--view", action="store_true", help="watch it in a window")
    asked, folder = parser.parse_args(), Path(__file__).absolute().parent
    config = json.loads((folder / "deploy.json").read_text("utf-8"))
    if asked.yaw and not config["turns_freely"]:
        parser.error("--yaw needs a robot on a free joint")
    low, high = np.reshape(config["command_ranges"], (-1, 2)).T
    command = np.array(asked.command or np.zeros(len(low)))
    if len(command) != len(low) and (len(low) or command.any()):
        parser.error(f"--command takes {len(low)} numbers for this policy: {config['command_names']}")
    if len(low) and ((limited := command.clip(low, high)) != command).any():
        print(f"The command is limited to what the policy was trained on: {(command := limited)}")
    player = Player(folder, np.radians(asked.yaw))
    states = player.play(command.tolist(), asked.seconds)
    qpos = np.array(list(in_a_window(player, states) if asked.view else states))
    if asked.out:
        np.save(asked.out, qpos)
    print(f"After {player.data.time:.1f} s, its base is at {player.data.xpos[player.base].round(2)} m.")


if __name__ == "__main__":
    main()
