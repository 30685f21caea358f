"""All that is drawn at random within an episode: its body, delay, pushes, sensor noise and commands.

Each follows from the episode's key and the step alone. So a seed gives the same episode in any batch, a
stored state goes on as it did, and a GPU needs no generator.
"""

import math
from functools import cache
from typing import Any

import mujoco
import numpy as np

from p2p.envs.arrays import Array, beside, namespace
from p2p.envs.conditions import RESTING, UNUSED, Randomisation
from p2p.envs.mujoco.anatomy import Anatomy
from p2p.envs.robot import VELOCITY, Robot

KEYS = 262_139
"""A prime, and exact in single precision."""
WIDEST = 1021
BODY, DELAY, PUSH, NOISE, COMMAND = 7919, 104_729, 15_485, 32_452, 49_979
"""Each multiplies the key, so that they read different parts of the table."""


@cache
def _table() -> np.ndarray:
    return np.random.default_rng(0).random(KEYS + WIDEST)


def prepare(model: mujoco.MjModel, root: int, asked: Randomisation) -> None:
    """MuJoCo keeps a body's bounding boxes, and some of its frames, relative to its centre of mass."""
    if asked.com:
        model.bvh_aabb[model.body_bvhadr[root] :][: model.body_bvhnum[root], 3:] += asked.com
        model.body_sameframe[root] = model.geom_sameframe[model.geom_bodyid == root] = 0
        model.site_sameframe[model.site_bodyid == root] = 0


def varied_fields(model: mujoco.MjModel, asked: Randomisation) -> list[str]:
    """Those of the model that each episode has its own values of."""
    groups = {
        ("body_mass", "body_inertia", "body_subtreemass"): asked.mass != (1, 1),
        ("geom_friction", "pair_friction"): asked.friction != (1, 1),
        ("actuator_gainprm", "actuator_biasprm"): asked.gains != (1, 1),
        ("body_ipos",): asked.com > 0,
    }
    return [name for names, on in groups.items() for name in names if on and getattr(model, name).size]


class Randomiser:
    def __init__(
        self,
        robot: Robot,
        anatomy: Anatomy,
        model: mujoco.MjModel,
        asked: Randomisation,
        command_seconds: float,
        like: Array,
    ) -> None:
        """Its methods take `key` and `step`, whole numbers with an entry for each episode."""
        self.asked, self._xp, self._dt = asked, namespace(like), robot.dt
        self._command_steps = max(round(command_seconds / robot.dt), 1)
        self.delay_steps = math.ceil(asked.delay / robot.dt - 1e-6)
        self._table, self._counting = beside(like, _table()), beside(like, np.arange(WIDEST))
        self._low, self._high = (
            beside(like, np.array([end for c in robot.commands for end in getattr(c, side)], float))
            for side in ("low", "high")
        )
        self._velocity = beside(like, [c.name == VELOCITY for c in robot.commands for _ in c.low])
        self.nominal = {
            name: beside(like, getattr(model, name).copy()) for name in varied_fields(model, asked)
        }
        """The values that each episode's are drawn around."""
        self._acts_on = {name: beside(like, _acts_on(name, anatomy, model)) for name in self.nominal}

    def _uniform(self, purpose: int, key: Array, step: Any, width: int) -> Array:
        first = (key * purpose + step * WIDEST) % KEYS
        return self._table[first[:, None] + self._counting[:width]]

    def _up_to(self, most: float, share: Array) -> Array:
        return most * (share**0 if self.asked.worst else share)

    def model_fields(self, key: Array) -> dict[str, Array]:
        """Each with a row for each key. Constants that only soften constraints stay as they were."""
        asked, xp, fields = self.asked, self._xp, {}
        draws = self._uniform(BODY, key, 0, 4 + len(self.nominal.get("actuator_gainprm", ())))
        for name, nominal in self.nominal.items():
            if name == "body_ipos":
                angle, size = math.tau * draws[:, 2], self._up_to(asked.com, draws[:, 3] ** 0.5)
                shift = xp.stack([size * xp.cos(angle), size * xp.sin(angle)], axis=1)
                fields[name] = nominal + xp.einsum("ni,ibj->nbj", shift, self._acts_on[name])
                continue
            (low, high), share = {
                "body": (asked.mass, draws[:, :1]),
                "actuator": (asked.gains, draws[:, 4:]),
            }.get(name.partition("_")[0], (asked.friction, draws[:, 1:2]))
            change = (low + (high - low) * share - 1).reshape(*share.shape, *[1] * (nominal.ndim - 1))
            fields[name] = nominal * (1 + change * self._acts_on[name])
        return fields

    def delayed(self, key: Array, actions: Array) -> Array:
        """Of (N, `delay_steps` + 1, actions), newest first. Part of a step's delay mixes two of them."""
        steps = self._up_to(self.asked.delay / self._dt, self._uniform(DELAY, key, 0, 1))
        shares = (1 - abs(steps - self._counting[: self.delay_steps + 1])).clip(0, 1)
        return (shares[..., None] * actions).sum(1)

    def push(self, key: Array, step: Array) -> tuple[Array, Array]:
        """The change of velocity along x and y. One comes in the middle half of every `push_every`."""
        period, xp = max(round(self.asked.push_every / self._dt), 1), self._xp
        moment, turn, share = self._uniform(PUSH, key, step // period, 3).T
        now = xp.floor((0.25 + 0.5 * moment) * period) == step % period
        size = self._up_to(self.asked.push, share**0.5) * now
        return size * xp.cos(math.tau * turn), size * xp.sin(math.tau * turn)

    def noise(self, key: Array, step: Array, sizes: Array) -> Array:
        return self.asked.noise * sizes * (2 * self._uniform(NOISE, key, step, len(sizes)) - 1)

    def commands(self, key: Array, step: Array) -> Array:
        """A joystick mostly asks for one thing at a time, or for nothing, so velocities often do too."""
        count = len(self._low)
        draws = self._uniform(COMMAND, key, step // self._command_steps, 2 * count + 1)
        values = self._low + (self._high - self._low) * draws[:, :count]
        idle = self._velocity & ((draws[:, count:-1] < UNUSED) | (draws[:, -1:] < RESTING))
        return self._xp.where(idle & (self._low <= 0) & (self._high >= 0), 0 * values, values)


def _acts_on(name: str, anatomy: Anatomy, model: mujoco.MjModel) -> np.ndarray:
    """Which numbers of the field its factor changes. For `body_ipos`: its change for 1 m along x, and y."""
    mask = np.zeros(getattr(model, name).shape)
    if name == "body_ipos":
        mask = np.stack([mask, mask])
        mask[:, anatomy.root] = anatomy.home.xmat[anatomy.root].reshape(3, 3)[:2]
    elif name.startswith("body"):
        mask[anatomy.bodies] = 1
    elif name == "actuator_gainprm":
        mask[model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED.value, 0] = 1
    elif name == "actuator_biasprm":
        mask[model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE.value, :3] = 1
    else:
        mask[:, : 1 if name == "geom_friction" else 2] = 1
    return mask
