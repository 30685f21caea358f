"""Four held-out bugs for the triage benchmark, each of which breaks one newly built trial."""

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from p2p.envs.simulator import Step
from p2p.training.trial import Trainer


def misaligned_advantages(trial: Trainer) -> None:
    """Advantages are flattened time-major and all else env-major, so each action gets another's credit."""
    model, train = trial.model, trial.model.train

    def misaligned_train() -> None:
        buffer = model.rollout_buffer
        buffer.advantages = buffer.advantages.reshape(buffer.n_envs, buffer.buffer_size).T.copy()
        train()

    model.train = misaligned_train  # type: ignore[method-assign]


def swapped_legs(trial: Trainer) -> None:
    """The training simulator takes its motors in another order: front leg first, not back leg first."""
    sim, step = trial.env.sim, trial.env.sim.step

    def swapped_step(action: np.ndarray) -> Step:
        return step(np.roll(action, action.shape[1] // 2, axis=1))

    sim.step = swapped_step  # type: ignore[method-assign]


def integer_rewards(trial: Trainer) -> None:
    """The summed reward passes through an integer array on its way to the learner, losing its fraction."""
    env, step_wait = trial.env, trial.env.step_wait

    def truncated_step_wait() -> VecEnvStepReturn:
        obs, rewards, dones, infos = step_wait()
        return obs, rewards.astype(np.int64).astype(rewards.dtype), dones, infos

    env.step_wait = truncated_step_wait  # type: ignore[method-assign]


def stale_observations(trial: Trainer) -> None:
    """The observation is refreshed on reset but not on step, so the policy sees only the start state."""
    sim, step = trial.env.sim, trial.env.sim.step

    def stale_step(action: np.ndarray) -> Step:
        cached = sim.observation.copy()
        result = step(action)
        sim.observation[:] = cached
        return result

    sim.step = stale_step  # type: ignore[method-assign]
