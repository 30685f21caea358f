"""Exports of a session. Any generated code that they need runs in a confined job.

To add a format, list it here and give it a writer in `formats.py`. The CLI and the dashboard follow.
"""

from typing import NamedTuple

POLICY, CONFIG = "policy.onnx", "deploy.json"
"""In a deploy folder."""


class Format(NamedTuple):
    file: str
    """The name of a download."""
    menu: tuple[str, str] | None = None
    """Its title and subtitle in the dashboard's menu, if any policy has it."""


FORMATS = {
    "onnx": Format("policy.onnx", ("Policy", "ONNX")),
    "sb3": Format("policy.zip", ("Policy", "Stable-Baselines3")),
    "deploy": Format("deploy", ("Policy to deploy", "ONNX, robot, play.py")),
    "robustness": Format("robustness.md", ("Robustness report", "takes minutes")),
    "trajectory": Format("trajectory.npz", ("Episodes", "npz")),
    "reward": Format("reward.py"),
    "criteria": Format("criteria.json"),
    "lerobot": Format("lerobot"),
    "evidence": Format("evidence.zip"),
}
