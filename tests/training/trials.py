"""Small trials, and a reward that uses every kind of state that a checkpoint must hold."""

from p2p.envs.catalog import Env
from p2p.reward_templates.contract import Reward
from p2p.training.presets import PPOSettings
from p2p.training.trainer import Trainer

SMALL = {"n_envs": 4, "n_steps": 16, "batch_size": 32, "n_epochs": 2, "net_arch": (16, 16)}

STATEFUL = """
import torch
from p2p.reward_templates import terms

EPISODE_SECONDS, LATEST_START = 0.2, 0.08

def reward(s, p, mem):
    return {"gain": terms.gain(mem, "x", s.root_pos[:, 0]), "noise": 0.01 * torch.rand(s.num_envs)}

def terminated(s, p, mem):
    return s.pitch.abs() > 0.03

def observe(s, p, mem):
    return {"best": terms.best(mem, "pitch", s.pitch), "force": s.force("feet"), "last": s.prev_action}
"""


def small_trial(env="Hopper-v5", source=STATEFUL, seed=0, threads=1, **changes):
    return Trainer(Env(env), source and Reward(source), PPOSettings(**SMALL | changes), seed, threads)


def advance(trial, updates):
    """The updates' reports, without their timings."""
    return [trial.update() | {"seconds": 0} for _ in range(updates)]
