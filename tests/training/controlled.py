"""Rewards for Hopper whose policies have a controller."""

from p2p.envs.catalog import Env
from p2p.reward_templates.contract import Reward
from p2p.training.guide import Guide
from p2p.training.posing import pose_sketch

HOLDING = """
from p2p.reward_templates import terms

EPISODE_SECONDS, ACTIONS = 0.8, "pd"

def reward(s, p, mem):
    return {"forward": s.com_vel[:, 0], "up": 1 + terms.upright(s), "effort": -0.1 * terms.effort(s)}
"""

EVERYTHING = """
import torch
from p2p.reward_templates import terms

EPISODE_SECONDS, PLAN = 0.8, False
PARAMS, CURRICULUM = {"lean": 0.6}, {"lean": (1.2, 0.6)}
SKETCH = [
    {"time": 0.1},
    {"time": 0.4, "joints": {"thigh_joint": -20, "leg_joint": -40, "foot_joint": 20}},
    {"time": 0.7},
]
STAGES = [
    {"name": "down", "until": lambda s, p, mem: s.joint("leg_joint") < -0.3, "seconds": 0.4},
    {"name": "up"},
]

def reward(s, p, mem):
    return {"up": s.stage("up") * terms.upright(s), "done": s.stages_done, "effort": -0.1 * terms.effort(s)}

def terminated(s, p, mem):
    return s.pitch.abs() > p["lean"]

def observe(s, p, mem):
    return {"lean": terms.best(mem, "lean", s.pitch)}

def assist(s, p, mem):
    return torch.tensor([0.0, 0.0, 0.3]).expand(s.num_envs, 3)
"""


def sketch_of(source):
    reward = Reward(source)
    posed = pose_sketch(Env("Hopper-v5"), reward.sketch, reward.episode_seconds, lambda: None)
    return Guide(posed.trajectory.episode(0))
