"""Two legged robots, each with a reward, criteria and a length of training at which healthy runs pass."""

from dataclasses import dataclass, field
from typing import Any

from p2p.judges.criteria import Criteria, Criterion

REWARD = """\
from p2p.reward_templates import terms

EPISODE_SECONDS = {seconds}


def reward(s, p, mem):
    return {{
        "speed": (terms.speed(s, "forward") / {speed}).clamp(-1, 1),
        "upright": {upright} * terms.upright(s) * terms.height(s).clamp(max=1),
        "effort": -0.1 * terms.effort(s),
    }}


def terminated(s, p, mem):
    return terms.fallen(s, tilt=0.8, low=0.65)
"""


@dataclass(frozen=True)
class Task:
    env: str
    reward: str
    criteria: Criteria
    steps: int
    ppo: dict[str, Any]
    env_kwargs: dict[str, Any] = field(default_factory=dict)


def _travel(seconds: float, speed: float) -> Criteria:
    criteria = [
        Criterion(
            name="speed",
            sentence=f"Travels forward at {speed:g} m/s or more.",
            measure="speed",
            args={"direction": "forward"},
            at_least=speed,
            weight=3,
        ),
        Criterion(name="stays_up", sentence="Stays on its feet.", measure="upright", at_least=1, weight=2),
    ]
    return Criteria(reading="Travel forward without falling.", seconds=seconds, criteria=criteria)


# Given in full, so that the figures do not move with the presets.
_PPO: dict[str, Any] = {"learning_rate": 3e-3, "desired_kl": 0.02, "gae_lambda": 0.92, "log_std_init": -0.7}

TASKS = {
    "cheetah": Task(
        "HalfCheetah-v5",
        REWARD.format(seconds=5, speed=2.5, upright=0.3),
        _travel(5, 1.2),
        81_920,
        _PPO | {"n_envs": 128, "n_steps": 16, "batch_size": 512, "n_epochs": 3, "gamma": 0.97},
    ),
    "hopper": Task(
        "Hopper-v5",
        REWARD.format(seconds=4, speed=0.8, upright=0.5),
        _travel(3, 0.3),
        110_592,
        _PPO
        | {
            "n_envs": 64,
            "n_steps": 32,
            "batch_size": 512,
            "n_epochs": 5,
            "gamma": 0.97,
            "quick_physics": True,
        },
        {"frame_skip": 12},
    ),
}
