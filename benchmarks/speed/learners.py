"""The learners that are compared. All but `Ours` train on the stock reward and the stock physics."""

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
from p2p.envs.mujoco.stepping import Physics
from p2p.envs.simulator import SimOptions
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.reader import read
from p2p.reward_templates.reward_file import routes, write_reward
from p2p.training.presets import PRESETS, PPOSettings, preset_for, sb3_arguments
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
    """With an `intent`, it trains on the built-in author's reward, as the first trial of a race does."""

    def __init__(self, env: str, seed: int, threads: int, intent: str = "") -> None:
        reward, self.settings = None, PRESETS[env].ppo
        if intent:
            composition = read(intent, robot := Env(env).describe()).composition
            reward = Reward(write_reward(composition, route=routes(composition)[0]))
            preset = preset_for(robot, reward.actions == "pd")
            self.settings = preset.ppo.changed({"quick_physics": preset.quick_search} | reward.ppo)
        self._trainer = Trainer(Env(env), reward, self.settings, seed, threads)

    def update(self) -> int:
        before = self._trainer.steps
        return int(self._trainer.update()["steps"] - before)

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


class BarePhysics:
    """`mujoco.batch` alone, under the noise of an untrained policy, with a reset each second."""

    def __init__(self, env: str, seed: int, threads: int, settings: PPOSettings | None = None) -> None:
        """With `quick_physics`, it has the integrator and the substeps that training then has."""
        loaded, self._settings = load(env, {}), settings or PRESETS[env].ppo
        options = SimOptions(
            self._settings.n_envs, seed, threads, True, False, self._settings.quick_physics, False
        )
        physics = Physics.of(loaded, options)
        self._steps, self._substeps = round(1 / loaded.robot.dt), physics.substeps
        self._batch, rng = Batch(physics.model, options.num_envs, threads), np.random.default_rng(seed)
        self._noise = rng.normal(
            0, np.exp(PRESETS[env].ppo.log_std_init), (self._steps, *self._batch.ctrl.shape)
        )

    def update(self) -> int:
        self._batch.reset()
        for noise in self._noise:
            self._batch.ctrl = noise
            self._batch.step(nstep=self._substeps)
        return self._steps * self._settings.n_envs

    def policy(self) -> Callable[[np.ndarray], np.ndarray]:
        raise NotImplementedError("Physics alone learns nothing.")


LEARNERS: dict[str, Callable[[str, int, int], Learner]] = {
    "ours": Ours,
    "zoo": zoo,
    "envpool": envpool,
    "physics": BarePhysics,
}
