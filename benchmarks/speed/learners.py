"""The learners that are compared. Each trains on the stock reward and the stock physics."""

from collections.abc import Callable
from typing import Any, Protocol

import gymnasium
import numpy as np
import torch
from mujoco.batch import Batch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from p2p.envs.catalog import Env
from p2p.envs.mujoco.model import load, quiet
from p2p.training.ppo import sb3_arguments
from p2p.training.presets import PRESETS
from p2p.training.trainer import Trainer

# The tuned values in RL Baselines3 Zoo's hyperparams/ppo.yml.
ZOO_KEYS = (
    "batch_size",
    "gamma",
    "learning_rate",
    "ent_coef",
    "clip_range",
    "n_epochs",
    "gae_lambda",
    "max_grad_norm",
    "vf_coef",
)
ZOO = {
    "HalfCheetah-v5": (64, 0.98, 2.0633e-5, 0.000401762, 0.1, 20, 0.92, 0.8, 0.58096),
    "Hopper-v5": (32, 0.999, 9.80828e-5, 0.00229519, 0.2, 5, 0.99, 0.7, 0.835671),
    "Walker2d-v5": (32, 0.99, 5.05041e-5, 0.000585045, 0.1, 20, 0.95, 1.0, 0.871923),
}
ZOO_POLICY = {"log_std_init": -2, "ortho_init": False, "activation_fn": torch.nn.ReLU, "net_arch": [256, 256]}


class Learner(Protocol):
    def update(self) -> int:
        """Do one round of work. Returns the environment steps taken."""

    def policy(self) -> Callable[[np.ndarray], np.ndarray]: ...


class Ours:
    def __init__(self, env: str, seed: int, threads: int) -> None:
        self._trainer = Trainer(Env(env), None, PRESETS[env].ppo, seed, threads)

    def update(self) -> int:
        self._trainer.update()
        return self._trainer.settings.steps_per_update

    def policy(self) -> Callable[[np.ndarray], np.ndarray]:
        return self._trainer.checkpoint().actor()


class StockPPO:
    def __init__(self, env: VecEnv, seed: int | None, **arguments: Any) -> None:
        torch.set_num_threads(1)
        self._normaliser = VecNormalize(env, gamma=arguments["gamma"])
        self._model = PPO("MlpPolicy", self._normaliser, seed=seed, device="cpu", **arguments)

    def update(self) -> int:
        before = self._model.num_timesteps
        self._model.learn(1, reset_num_timesteps=False)
        return self._model.num_timesteps - before

    def policy(self) -> Callable[[np.ndarray], np.ndarray]:
        return lambda obs: self._model.predict(self._normaliser.normalize_obs(obs), deterministic=True)[0]


def zoo(env: str, seed: int, threads: int) -> Learner:
    """Stable-Baselines3 with RL Zoo's settings. It steps one environment, so it has no use for threads."""
    with quiet():
        single = DummyVecEnv([lambda: gymnasium.make(env)])
    return StockPPO(
        single, seed, n_steps=512, policy_kwargs=ZOO_POLICY, **dict(zip(ZOO_KEYS, ZOO[env], strict=True))
    )


class PoolVecEnv(VecEnv):
    """EnvPool resets a finished environment on its next step, and SB3 expects it at once."""

    def __init__(self, pool: Any, count: int) -> None:
        self._pool, self.render_mode = pool, None
        super().__init__(count, pool.observation_space, pool.action_space)

    def reset(self) -> np.ndarray:
        return self._pool.reset()[0]

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions.astype(np.float64)

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, terminated, truncated, _ = self._pool.step(self._actions)
        infos: list[dict[str, Any]] = [{} for _ in obs]
        done = np.flatnonzero(terminated | truncated)
        for env in done:
            infos[env] = {"terminal_observation": obs[env].copy(), "TimeLimit.truncated": not terminated[env]}
        if len(done):
            fresh, info = self._pool.reset(done.astype(np.int32))
            obs[info["env_id"]] = fresh
        return obs, rewards, terminated | truncated, infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name)] * self.num_envs

    def _unsupported(self, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError

    close = set_attr = env_method = env_is_wrapped = _unsupported


def envpool(env: str, seed: int, threads: int) -> Learner:
    """Stable-Baselines3 on EnvPool, with our PPO settings."""
    import envpool

    settings = PRESETS[env].ppo
    pool = envpool.make_gymnasium(env, num_envs=settings.n_envs, num_threads=threads, seed=seed)
    torch.distributions.Distribution.set_default_validate_args(False)
    return StockPPO(PoolVecEnv(pool, settings.n_envs), None, **sb3_arguments(settings))


class Physics:
    """`mujoco.batch` alone, under the noise of an untrained policy, with a reset each second."""

    def __init__(self, env: str, seed: int, threads: int) -> None:
        self._env, self._settings = load(env, {}).env, PRESETS[env].ppo
        self._batch, self._rng = (
            Batch(self._env.model, self._settings.n_envs, threads),
            np.random.default_rng(seed),
        )

    def update(self) -> int:
        steps = round(1 / self._env.dt)
        self._batch.reset()
        for noise in self._rng.normal(
            0, np.exp(self._settings.log_std_init), (steps, *self._batch.ctrl.shape)
        ):
            self._batch.ctrl = noise
            self._batch.step(nstep=self._env.frame_skip)
        return steps * self._settings.n_envs

    def policy(self) -> Callable[[np.ndarray], np.ndarray]:
        raise NotImplementedError("Physics alone learns nothing.")


LEARNERS: dict[str, Callable[[str, int, int], Learner]] = {
    "ours": Ours,
    "zoo": zoo,
    "envpool": envpool,
    "physics": Physics,
}
