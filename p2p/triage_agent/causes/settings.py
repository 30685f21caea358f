"""Causes in the PPO settings and the environment's arguments: how far each is from what suits the robot."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from p2p.training.presets import PPOSettings
from p2p.triage_agent.causes.registry import Cause, Change, Known, Suspicion, cause, register

SMALL, LARGE, DISCOUNT = "steps_too_small", "steps_too_large", "wrong_discount"
QUIET, LOUD, OTHER = "too_little_noise", "too_much_noise", "wrong_setting"
KINDS = {
    SMALL: ("raise_step_size", "the step size", "Updates are too small or too few to move the policy."),
    LARGE: ("lower_step_size", "the step size", "Each update throws the policy too far."),
    DISCOUNT: ("restore_discount", "the discount", "The learner looks too short or too far a way ahead."),
    QUIET: ("raise_noise", "the policy's noise", "The policy hardly explores."),
    LOUD: ("lower_noise", "the policy's noise", "Exploration noise swamps the policy's actions."),
    OTHER: ("restore_settings", "PPO settings", "The networks, the critic or the rollouts are set up badly."),
}
ENOUGH_FORESIGHT = 0.8
"""In seconds."""
SYMPTOMS = {
    SMALL: ("ppo.kl", 0, 1e-3),
    LARGE: ("ppo.kl", 0.12, math.inf),
    LOUD: ("ppo.last_std", 1.2, math.inf),
    QUIET: ("ppo.last_std", 0, 0.03),
    OTHER: ("ppo.explained_variance", -math.inf, 0.1),
}


def _log(value: float) -> float:
    return math.log(max(value, 1e-12))


def _times(below: float, above: float) -> Callable[[float, float], float]:
    """-1 at `below` times less than the usual value, and 1 at `above` times more."""
    return lambda value, usual: (gap := _log(value) - _log(usual)) / math.log(above if gap > 0 else below)


def _plus(below: float, above: float) -> Callable[[float, float], float]:
    return lambda value, usual: (value - usual) / (above if value > usual else below)


def _foresight(below: float, above: float) -> Callable[[float, float], float]:
    """For a decay, by the number of steps that it looks ahead."""
    return lambda value, usual: _times(below, above)(1 / (1.0002 - value), 1 / (1.0002 - usual))


class Tolerance(NamedTuple):
    distance: Callable[[float, float], float]
    """From the preset's value. Within 1 of it, training usually still works."""
    too_low: str
    too_high: str
    unset: float = 0.0
    """What stands for None."""


TOLERANCES = {
    "learning_rate": Tolerance(_times(8, 6), SMALL, LARGE),
    "clip_range": Tolerance(_times(5, 3), SMALL, LARGE),
    "max_grad_norm": Tolerance(_times(100, 1e6), SMALL, LARGE),
    "target_kl": Tolerance(_times(20, 1e6), SMALL, LARGE, 0.1),
    "desired_kl": Tolerance(_times(15, 30), SMALL, LARGE, 0.1),
    "n_epochs": Tolerance(_times(4.5, 6), SMALL, LARGE),
    "batch_size": Tolerance(_times(24, 8), LARGE, SMALL),
    "n_envs": Tolerance(_times(32, 6), OTHER, SMALL),
    "n_steps": Tolerance(_times(6, 8), OTHER, SMALL),
    "gamma": Tolerance(_foresight(4, 20), DISCOUNT, DISCOUNT),
    "gae_lambda": Tolerance(_foresight(6, 1000), DISCOUNT, DISCOUNT),
    "log_std_init": Tolerance(_plus(1.6, 1.1), QUIET, LOUD),
    "ent_coef": Tolerance(_plus(0.01, 0.03), QUIET, LOUD),
    "vf_coef": Tolerance(_times(30, 40), OTHER, OTHER),
    "smoothness": Tolerance(_plus(10, 5), OTHER, OTHER),
    "net_arch": Tolerance(_times(6, 16), OTHER, OTHER),
    "quick_physics": Tolerance(_plus(10, 4), OTHER, OTHER),
}


def _distance(name: str, ppo: PPOSettings, preset: PPOSettings) -> float:
    tolerance, values = TOLERANCES[name], (getattr(ppo, name), getattr(preset, name))
    figures = (tolerance.unset if v is None else min(v) if isinstance(v, tuple) else v for v in values)
    return tolerance.distance(*figures)


def _suspect(kind: str, known: Known) -> Suspicion | None:
    ppo, preset, found = known.trial.plan.ppo, known.preset, {}
    for name in (name for name in known.names("setting.") if name in TOLERANCES):
        distance, tolerance = _distance(name, ppo, preset), TOLERANCES[name]
        if name == "gamma" and -2 < distance < 0 and known.value("train.foresight") >= ENOUGH_FORESIGHT:
            distance /= 2  # the preset is for shorter steps
        if (tolerance.too_high if distance > 0 else tolerance.too_low) == kind:
            found[name] = abs(distance)
    if not found:
        return None
    furthest = max(found.values())
    names = [name for name, distance in found.items() if distance >= min(furthest / 2, 1)]
    facts, weight = [f"setting.{name}" for name in names], 2 * furthest
    if furthest >= 1:
        weight = min(5 + 2 * furthest, 9)
    if kind in SYMPTOMS and SYMPTOMS[kind][1] <= known.value(SYMPTOMS[kind][0], math.nan) < SYMPTOMS[kind][2]:
        facts, weight = [*facts, SYMPTOMS[kind][0]], weight + 2
    usual = {name: getattr(preset, name) for name in names}
    text = ", and ".join(f"{name} from {getattr(ppo, name)} to {value}" for name, value in usual.items())
    return Suspicion(weight, facts, [Change(f"Set {text}.", usual)])


for _kind, (_correction, _target, _text) in KINDS.items():
    _how = "Put the settings at fault back to those of the robot's preset."
    register(Cause(_kind, "learner", _text, _correction, _target, _how, partial(_suspect, _kind)))


@cause(
    "wrong_env_argument",
    "environment",
    "An argument of the environment, given with --env-kwargs, makes the task too hard or another one.",
    "the environment's arguments",
)
def drop_env_argument(known: Known) -> Suspicion | None:
    """Leave the argument at Gymnasium's default, in a new session."""
    distances = {}
    for name in known.names("argument."):
        fact = known.by_id[f"argument.{name}"]
        alike = fact.value and fact.reference and fact.value * fact.reference > 0
        distances[name] = (
            abs(_times(3.5, 3.5)(abs(fact.value or 0), abs(fact.reference or 0))) if alike else 1
        )
    if not (distances and known.result and known.result.criteria):
        return None
    names = sorted(distances, key=lambda name: -distances[name])[:3]
    changes = [
        Change(
            f"Leave out the argument {name} = {known.env_kwargs.get(name)}.",
            env_kwargs={key: value for key, value in known.env_kwargs.items() if key != name},
        )
        for name in names
    ]
    furthest = distances[names[0]]
    weight = min(4 + 2 * furthest, 8) if furthest >= 1 else 2 * furthest
    return Suspicion(weight + 2 * (known.value("plan.reach", 1) < 0.3), [f"argument.{names[0]}"], changes)
