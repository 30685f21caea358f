"""What the benchmark trains. Healthy runs come first, so that later ones have a reference."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from p2p.benchmarks.triage import faults as f
from p2p.benchmarks.triage import held_out

SHORT_STEPS = 20_480
# Their author never saw triage. Each was given the nearest registered cause before it was first run.
HELD_OUT: dict[Callable[[Any], None], str] = {
    held_out.misaligned_advantages: "wrong_advantages",
    held_out.swapped_legs: "actions_garbled",
    held_out.integer_rewards: "reward_lost",
    held_out.stale_observations: "observations_garbled",
}


@dataclass(frozen=True)
class Planned:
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
        return [(f.TRUTH | HELD_OUT)[fault] for fault in self.faults]


_ON_CHEETAH = (
    *(f.skipped_steps, f.actor_left_out, f.tiny_rate, f.huge_rate, f.stale_log_probs, f.muted_sampler),
    *(f.huge_std, f.normaliser_not_saved, f.weak_actions, f.long_time_step, f.ice, f.flipped_term),
    *(f.drowning_term, f.dead_reward),
)
_ON_HOPPER = (f.no_discount, f.nan_observation, f.short_episodes, f.living_costs)

RUNS = [
    *(Planned("control", "cheetah", seed) for seed in range(5)),
    *(Planned("control", "hopper", seed) for seed in range(3)),
    *(Planned("control", task, seed, steps=SHORT_STEPS) for task in ("cheetah", "hopper") for seed in (5, 6)),
    *(Planned("single", "cheetah", 10 + index, (fault,)) for index, fault in enumerate(_ON_CHEETAH)),
    *(Planned("single", "hopper", 30 + index, (fault,)) for index, fault in enumerate(_ON_HOPPER)),
    Planned("compound", "cheetah", 40, (f.tiny_rate, f.flipped_term)),
    Planned("compound", "cheetah", 41, (f.nan_observation, f.weak_actions)),
    Planned("compound", "cheetah", 42, (f.huge_std, f.normaliser_not_saved)),
    *(Planned("held_out", "cheetah", 50 + index, (fault,)) for index, fault in enumerate(HELD_OUT)),
]
