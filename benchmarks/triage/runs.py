"""What the benchmark trains. Healthy runs come first, so that later ones have a reference."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from p2p.benchmarks.triage import faults as f
from p2p.judges.criteria import Criteria, Criterion

SHORT_STEPS = 20_480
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
class TrainingTask:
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
# Each has a length of training at which healthy runs pass.
TASKS = {
    "cheetah": TrainingTask(
        "HalfCheetah-v5",
        REWARD.format(seconds=5, speed=2.5, upright=0.3),
        _travel(5, 1.2),
        81_920,
        _PPO | {"n_envs": 128, "n_steps": 16, "batch_size": 512, "n_epochs": 3, "gamma": 0.97},
    ),
    "hopper": TrainingTask(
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


@dataclass(frozen=True)
class PlannedRun:
    group: str
    task: str
    seed: int
    faults: tuple[Callable[[Any], None], ...] = ()
    steps: int | None = None
    """Fewer than its task's."""

    @property
    def name(self) -> str:
        what = "+".join(fault.__name__ for fault in self.faults) or ("short" if self.steps else "healthy")
        return f"{self.task}/{what}/{self.seed}"

    @property
    def plugins(self) -> str:
        return ",".join(f"{fault.__module__}:{fault.__name__}" for fault in self.faults)

    @property
    def truth(self) -> list[str]:
        return [(f.TRUTH | f.HELD_OUT)[fault] for fault in self.faults]


_ON_CHEETAH = (
    *(f.skipped_steps, f.actor_left_out, f.tiny_rate, f.huge_rate, f.stale_log_probs, f.muted_sampler),
    *(f.huge_std, f.normaliser_not_saved, f.weak_actions, f.long_time_step, f.ice, f.flipped_term),
    *(f.drowning_term, f.dead_reward),
)
_ON_HOPPER = (f.no_discount, f.nan_observation, f.short_episodes, f.living_costs)

RUNS = [
    *(PlannedRun("control", "cheetah", seed) for seed in range(5)),
    *(PlannedRun("control", "hopper", seed) for seed in range(3)),
    *(
        PlannedRun("control", task, seed, steps=SHORT_STEPS)
        for task in ("cheetah", "hopper")
        for seed in (5, 6)
    ),
    *(PlannedRun("single", "cheetah", 10 + index, (fault,)) for index, fault in enumerate(_ON_CHEETAH)),
    *(PlannedRun("single", "hopper", 30 + index, (fault,)) for index, fault in enumerate(_ON_HOPPER)),
    PlannedRun("compound", "cheetah", 40, (f.tiny_rate, f.flipped_term)),
    PlannedRun("compound", "cheetah", 41, (f.nan_observation, f.weak_actions)),
    PlannedRun("compound", "cheetah", 42, (f.huge_std, f.normaliser_not_saved)),
    *(PlannedRun("held_out", "cheetah", 50 + index, (fault,)) for index, fault in enumerate(f.HELD_OUT)),
]
