"""Single measurements. Each runs in a fresh process of its own."""

import time
from collections.abc import Callable

import gymnasium
import numpy as np
import psutil

from p2p.benchmarks.speed.learners import LEARNERS, BarePhysics, Ours
from p2p.envs.mujoco.model import quiet

EPISODES = 10
FIRST_EVAL_SECONDS, EVAL_GROWTH = 5.0, 1.1
WARM_UP_SECONDS = 1.0


def steps_per_second(name: str, env: str, seed: int, threads: int, seconds: float) -> float:
    learner = LEARNERS[name](env, seed, threads)
    for limit in (WARM_UP_SECONDS, seconds):
        started, steps = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < limit:
            steps += learner.update()
    return steps / elapsed


def beside_physics(env: str, intent: str, threads: int, seconds: float) -> tuple[float, float]:
    """Steps a second of training on the built-in author's reward, and of its physics alone, taking turns."""
    ours = Ours(env, 0, threads, intent)
    learners, steps, spent = (ours, BarePhysics(env, 0, threads, ours.settings)), np.zeros(2), np.zeros(2)
    ours.update()
    while spent[0] < seconds:
        turn = int(spent[0] > 2 * spent[1])
        started = time.perf_counter()
        steps[turn] += learners[turn].update()
        spent[turn] += time.perf_counter() - started
    return steps[0] / spent[0], steps[1] / spent[1]


def seconds_to_return(name: str, env: str, seed: int, target: float, limit: float) -> float | None:
    """CPU seconds until its return first reaches `target`, to within 10%. None: not by `limit`."""
    learner, trained, next_eval = LEARNERS[name](env, seed, 1), 0.0, FIRST_EVAL_SECONDS
    with quiet():
        plain = gymnasium.make(env)
    while trained < limit:
        started = time.process_time()
        learner.update()
        trained += time.process_time() - started
        if trained >= min(next_eval, limit):
            next_eval = trained * EVAL_GROWTH
            if _earns(plain, learner.policy(), target):
                return trained
    return None


def _earns(env: gymnasium.Env, policy: Callable[[np.ndarray], np.ndarray], target: float) -> bool:
    """Whether the mean return of 10 episodes reaches `target`. It stops early if the first are far short."""
    returns: list[float] = []
    for seed in range(EPISODES):
        obs, total, done = env.reset(seed=1000 + seed)[0], 0.0, False
        while not done:
            action = np.clip(policy(obs), env.action_space.low, env.action_space.high)  # type: ignore[attr-defined]
            obs, reward, terminated, truncated, _ = env.step(action)
            total, done = total + float(reward), terminated or truncated
        returns.append(total)
        if len(returns) >= 2 and max(returns) < 0.8 * target:
            return False
    return float(np.mean(returns)) >= target


def memory_growth(env: str, intent: str, steps: int) -> tuple[float, float]:
    """The largest resident memory in MB between updates, up to `steps` and up to ten times as many."""
    learner, done, peak, peaks = Ours(env, 0, 1, intent), 0, 0.0, []
    for goal in (steps, 10 * steps):
        while done < goal:
            done += learner.update()
            peak = max(peak, psutil.Process().memory_info().rss / 1e6)
        peaks.append(peak)
    return peaks[0], peaks[1]
