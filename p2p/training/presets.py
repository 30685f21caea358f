"""PPO settings: what can be set, within which bounds, and each robot's preset."""

import math
from collections.abc import Collection, Mapping
from statistics import mean
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from p2p.envs.robot import Agent, Robot

MOST_STEPS_PER_UPDATE = 2**20
Sim = Literal["auto", "mujoco", "warp"]
"""What trains a MuJoCo robot. Under "auto" it is MuJoCo Warp wherever a trial has a GPU and that library."""


class BadSetting(ValueError):
    """An unknown PPO setting, or a value outside its bounds."""


class PPOSettings(BaseModel):
    """Names follow Stable-Baselines3, but for those with a docstring."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    n_envs: int = Field(128, ge=1, le=8192)
    n_steps: int = Field(32, ge=2, le=8192)
    batch_size: int = Field(1024, ge=2)
    n_epochs: int = Field(5, ge=1, le=100)
    learning_rate: float = Field(1e-3, ge=0, le=1)
    gamma: float = Field(0.98, ge=0, le=1)
    gae_lambda: float = Field(0.92, ge=0, le=1)
    clip_range: float = Field(0.2, gt=0, le=10)
    ent_coef: float = Field(0.0, ge=-1, le=1)
    vf_coef: float = Field(0.5, ge=0, le=100)
    max_grad_norm: float = Field(0.5, gt=0)
    target_kl: float | None = Field(None, gt=0)
    desired_kl: float | None = Field(None, gt=0)
    """Between updates, the learning rate falls below `learning_rate` as far as needed to stay near this."""
    smoothness: float = Field(0.0, ge=0, le=1000)
    """The weight of a loss on the second difference of the policy's mean action, from step to step."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the update runs, if the physics is on the CPU."""
    quick_physics: bool = False
    """Train a reward file on a cheaper integrator. Evaluation and the stock reward never use it."""
    warp_room: float = Field(2.0, gt=0, le=64)
    """MuJoCo Warp has room for so many times the contacts that the robot makes in a fall."""
    log_std_init: float = Field(-0.7, ge=-10, le=2)
    net_arch: tuple[int, ...] = Field((64, 64), min_length=1, max_length=6)

    @model_validator(mode="after")
    def _fits_in_memory(self) -> "PPOSettings":
        if not all(1 <= width <= 2048 for width in self.net_arch):
            raise ValueError("each width in net_arch must be from 1 to 2048")
        if self.steps_per_update > MOST_STEPS_PER_UPDATE:
            raise ValueError(f"n_envs times n_steps must be at most {MOST_STEPS_PER_UPDATE}")
        return self

    @property
    def steps_per_update(self) -> int:
        return self.n_envs * self.n_steps

    def changed(self, changes: Mapping[str, Any]) -> "PPOSettings":
        if unknown := [key for key in changes if key not in PPOSettings.model_fields]:
            raise BadSetting(
                f"Unknown PPO setting {unknown[0]!r}. Known: {', '.join(PPOSettings.model_fields)}"
            )
        try:
            return PPOSettings(**(self.model_dump() | dict(changes)))
        except ValidationError as error:
            first = error.errors()[0]
            what = f"{first['loc'][0]}={first['input']!r}" if first["loc"] else "values"
            raise BadSetting(f"Bad PPO setting {what}: {first['msg']}") from None


def sb3_arguments(settings: PPOSettings) -> dict[str, Any]:
    """The keyword arguments of Stable-Baselines3's `PPO` for these settings."""
    ours = {"n_envs", "log_std_init", "net_arch", "desired_kl", "device", "quick_physics", "warp_room"}
    arguments = settings.model_dump(exclude=ours | {"smoothness"})
    arguments["batch_size"] = min(settings.batch_size, settings.steps_per_update)
    arguments["policy_kwargs"] = {"log_std_init": settings.log_std_init, "net_arch": list(settings.net_arch)}
    return arguments


class Preset(BaseModel):
    model_config = ConfigDict(frozen=True)

    ppo: PPOSettings
    rung_steps: int
    """Steps that a trial trains between two looks by the judge, but for its first: 5 to 25 s of a core."""
    quick_search: bool = False
    """A race's trials use `quick_physics`, until their policy does better on that than on the true."""


def _preset(rung_updates: int, quick_search: bool = False, **changes: Any) -> Preset:
    ppo = PPOSettings(**changes)
    return Preset(ppo=ppo, rung_steps=rung_updates * ppo.steps_per_update, quick_search=quick_search)


# A step costs the same calls to torch for any number of environments, so there are many, for few steps each.
_WIDE: dict[str, Any] = {
    "n_envs": 512,
    "n_steps": 8,
    "n_epochs": 3,
    "learning_rate": 5e-3,
    "desired_kl": 0.04,
}
_DEAR: dict[str, Any] = {"gae_lambda": 0.95, "learning_rate": 2e-3, "desired_kl": 0.025}
_PLANAR = _DEAR | {"n_envs": 64, "n_steps": 32, "batch_size": 512, "n_epochs": 6, "gamma": 0.99}
_HUMANOID = _WIDE | {
    "n_steps": 12,
    "n_epochs": 4,
    "learning_rate": 3e-3,
    "gamma": 0.985,
    "desired_kl": 0.06,
    "log_std_init": -0.8,
    "net_arch": (128, 64),
}

PRESETS = {
    "Ant-v5": _preset(30, True, **_WIDE | {"gae_lambda": 0.9, "log_std_init": -1.4}),
    "HalfCheetah-v5": _preset(60, **_WIDE),
    "Hopper-v5": _preset(40, True, **_PLANAR | {"n_steps": 64}),
    "Humanoid-v5": _preset(70, True, **_HUMANOID),
    "HumanoidStandup-v5": _preset(50, True, **_HUMANOID),
    "InvertedDoublePendulum-v5": _preset(24, batch_size=512, n_epochs=8, desired_kl=0.02, log_std_init=-1.5),
    "InvertedPendulum-v5": _preset(16, batch_size=512, n_epochs=8, desired_kl=0.02),
    "Pusher-v5": _preset(60, batch_size=512),
    "Reacher-v5": _preset(32, batch_size=512, gamma=0.95),
    "Swimmer-v5": _preset(40, n_envs=64, n_steps=64, gamma=0.995, gae_lambda=0.97),
    "Walker2d-v5": _preset(80, True, **_PLANAR),
}
# Noise that lets Humanoid's torques find a step would throw a robot with servos over.
_BIPED = _preset(
    70, True, n_envs=256, n_steps=24, n_epochs=4, desired_kl=0.04, log_std_init=-1.8, net_arch=(128, 128)
)


STEP_NOISE = 0.2
"""In rad: with less on its servos' targets, a quadruped never lifts a foot."""


def _disturbed(robot: Robot) -> Preset:
    """Noise, delay, pushes and terrain make each update less sure, so advantages look less far ahead."""
    if len(robot.feet) <= 2 and "roll" in robot.freedoms:
        own = {"n_steps": 16, "n_epochs": 4, "gae_lambda": 0.9, "desired_kl": 0.06, "smoothness": 0.2}
        own["log_std_init"] = -2.3
    else:
        reach = mean(abs(a.scale) if a.kind == "position" else 1.0 for a in robot.actuators)
        own = {"n_steps": 12, "batch_size": 512, "gae_lambda": 0.8, "desired_kl": 0.04, "smoothness": 0.5}
        own["log_std_init"] = round(math.log(min(STEP_NOISE / reach, 0.5)), 1)
    return _preset(60, True, n_envs=256, learning_rate=3e-3, **own)


def _scaled(agent: Agent, action_range: float) -> Preset:
    """An Isaac Lab task's own settings, for the number of envs that suits the device."""
    same = ("n_envs", "n_steps", "n_epochs", "gamma", "gae_lambda", "clip_range", "ent_coef", "vf_coef")
    share, rate = min(agent.n_envs / agent.own_envs, 1.0), agent.learning_rate
    return _preset(
        30 if agent.device == "cpu" else 100,
        **{name: getattr(agent, name) for name in (*same, "max_grad_norm")},
        batch_size=max(agent.n_envs * agent.n_steps // agent.minibatches, 2),
        # Theirs adapts both ways from the stated rate. Ours is a ceiling, so it starts higher.
        learning_rate=max(min(4 * rate, 3e-3), rate) if agent.desired_kl else rate,
        # Theirs holds for each minibatch, and ours for a whole update.
        desired_kl=agent.desired_kl and 2.5 * agent.desired_kl,
        # Here actions are clipped, so wider noise would only saturate them.
        log_std_init=round(math.log(min(agent.std, 0.15 * action_range)), 2),
        # Fewer samples cannot feed so wide a net, and on a CPU it would cost more than the physics.
        net_arch=[min(width, max(round(width * share**0.5), 64), 2048) for width in agent.net_arch[:6]],
    )


_HANDS = Preset(
    ppo=PPOSettings(
        **_WIDE | {"n_envs": 256, "n_steps": 16, "n_epochs": 5, "learning_rate": 3e-3},
        gamma=0.95,
        gae_lambda=0.9,
        log_std_init=-1.0,
        net_arch=(128, 128),
    ),
    rung_steps=600_000,
)
_FINGERS = _HANDS.model_copy(update={"ppo": _HANDS.ppo.changed({"log_std_init": -0.7, "gamma": 0.97})})
"""With less noise, fingers never shift what lies in them."""


def _pd_preset(robot: Robot) -> Preset:
    """PD actions make robots much alike. Steps and `gamma` count the policy's actions, some 30 a second."""
    if robot.manipulator:
        return _HANDS if robot.end_effectors else _FINGERS
    large, fine = len(robot.actuators) > 8, robot.dt < 0.03
    ppo = PPOSettings(
        **_WIDE | {"n_epochs": 4, "learning_rate": 4e-3},
        gamma=0.96 if robot.clip else 0.97,
        log_std_init=-2.0 if large else -1.1,
        net_arch=(128, 128) if large else (64, 64),
    )
    if large and robot.clip:  # so many joints take millions of steps to follow one closely
        return Preset(ppo=ppo.changed({"net_arch": (256, 128)}), rung_steps=600_000, quick_search=True)
    return Preset(ppo=ppo, rung_steps=300_000 if large or not fine else 500_000, quick_search=True)


GPU_ENVS, GPU_STEPS, GPU_MINIBATCHES = 4096, 24, 8
GPU_RUNG_UPDATES = 100
"""Starting CUDA takes seconds, so a rung on a GPU is long."""


def on_gpu(settings: PPOSettings, fixed: Collection[str]) -> PPOSettings:
    """With a batch that fills a GPU. The settings named in `fixed` stay as they are."""
    sizes = {"n_envs": GPU_ENVS, "n_steps": GPU_STEPS}
    sizes |= {name: getattr(settings, name) for name in sizes if name in fixed}
    if "n_envs" not in fixed:
        sizes["n_envs"] = min(GPU_ENVS, MOST_STEPS_PER_UPDATE // sizes["n_steps"])
    batch = settings.batch_size if "batch_size" in fixed else math.prod(sizes.values()) // GPU_MINIBATCHES
    return settings.changed(sizes | {"batch_size": max(batch, 2)})


def preset_for(robot: Robot, pd: bool = False) -> Preset:
    """A robot without a preset of its own takes after the one most like it."""
    if pd and not robot.agent:
        return _pd_preset(robot)
    if robot.agent:
        return _scaled(robot.agent, min(actuator.high - actuator.low for actuator in robot.actuators))
    if robot.id in PRESETS:
        return PRESETS[robot.id]
    if not robot.feet:
        return PRESETS["Swimmer-v5" if robot.freedoms else "Pusher-v5"]
    if robot.deployable or robot.push or robot.terrain:
        return _disturbed(robot)
    if "roll" not in robot.freedoms:
        return PRESETS["Walker2d-v5"]
    return _BIPED if len(robot.feet) <= 2 else PRESETS["Ant-v5"]


AUTHOR_BOUNDS = {
    "gamma": (0.9, 0.999),
    "gae_lambda": (0.8, 0.99),
    "learning_rate": (1e-4, 5e-3),
    "log_std_init": (-2.5, 0.5),
    "ent_coef": (0.0, 0.02),
}
"""What an author's reward may set in `PPO`. A person's own file, and `--set`, may set anything."""
