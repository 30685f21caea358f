"""The terms for hands and objects, which `terms` offers too. The hand meant is that nearest to `part`.

A term's signature and docstring are shown to the model that writes rewards.
"""

import torch
from torch import Tensor

from p2p.envs import hands, quaternions
from p2p.envs.errors import UnknownName
from p2p.envs.state import State
from p2p.reward_templates.memory import Memory


def gripped(s: State, part: str) -> Tensor:
    """Bool: the object is squeezed between two parts of a hand, as the judge's `gripped`."""
    return hands.gripped(s, part)


def holding(s: State, part: str) -> Tensor:
    """Bool: it is gripped and touches nothing but the hand, as the judge's `held`."""
    return hands.held(s, part)


def dropped(s: State, part: str) -> Tensor:
    """Bool: it touches anything but a hand, or has left the hand, as the judge's `dropped`."""
    return hands.dropped(s, part)


def resting(s: State, part: str) -> Tensor:
    """Bool: it touches the floor or another object."""
    return hands.resting(s, part)


def raised(s: State, part: str) -> Tensor:
    """Metres that an object's centre is above where it starts."""
    return s.pos(part)[:, 2] - s.robot.part(part).home[2]


def opening(s: State, part: str) -> Tensor:
    """Of a drawer, a door or a lid: 0 is shut, and 1 is at its joint's other limit."""
    return hands.opening(s, part)


def way_to_grasp(s: State, part: str) -> Tensor:
    """(num_envs, 3): metres from the point between the fingertips to the object's centre."""
    hand = hands.hand_at(s.robot, part)
    offset = hand.centre - s.robot.part(hand.palm).home
    return s.pos(part) - s.pos(hand.palm) - _with_palm(s, hand, offset.tolist())


def way_between(s: State, part: str, goal: str, rise: float = 0.0) -> Tensor:
    """(num_envs, 3): metres from the object's centre to the point `rise` m above that of `goal`."""
    return s.pos(goal) + torch.tensor([0.0, 0.0, rise]) - s.pos(part)


def way_behind(s: State, part: str, goal: str, gap: float) -> Tensor:
    """(num_envs, 3): metres from between the fingertips to where they would push the object toward `goal`:
    `gap` m behind its centre."""
    way = way_between(s, part, goal) * torch.tensor([1.0, 1.0, 0.0])
    return way_to_grasp(s, part) - gap * way / way.norm(dim=1, keepdim=True).clamp(min=gap / 2)


def aperture(s: State, part: str) -> Tensor:
    """Metres between the centres of the hand's fingertips: twice their mean distance from their middle."""
    tips = s.part_pos[:, s.robot.index(*hands.hand_at(s.robot, part).tips)]
    return 2 * (tips - tips.mean(1, keepdim=True)).norm(dim=2).mean(1)


def pointing(s: State, part: str) -> Tensor:
    """(num_envs, 3): the unit vector along which the hand points. Straight down, its z is -1."""
    hand = hands.hand_at(s.robot, part)
    return _with_palm(s, hand, hand.along.tolist())


def misalignment(s: State, part: str) -> Tensor:
    """(num_envs, 3): the turn, in about rad, after which the fingers would close square on the object's
    nearest narrow side. Give it to `observe`, and pay for a small norm."""
    hand = hands.hand_at(s.robot, part)
    across, axes = _with_palm(s, hand, hand.across.tolist()), quaternions.matrix(s.quat(part))
    cosines = (axes * across[:, :, None]).sum(1)
    fit = cosines.abs() / torch.tensor([max(side, 1e-3) for side in s.robot.part(part).sides or (1, 1, 1)])
    chosen = (fit >= fit.amax(1, keepdim=True)) * cosines.sign()
    return across.cross((axes * chosen[:, None]).sum(2), dim=1)


def orientation(s: State, part: str) -> Tensor:
    """(num_envs, 6) for `observe`: a part's own x and y axes. Unlike a quaternion, it has no sign to flip."""
    return quaternions.matrix(s.quat(part))[:, :, :2].flatten(1)


def spun(s: State, mem: Memory, part: str, axis: str = "z") -> Tensor:
    """Net rad that an object has turned about the world's x, y or z since `mem` began: `object_turn`."""
    if axis not in ("x", "y", "z"):
        raise UnknownName("axis", axis, "spun", ("x", "y", "z"))
    key, now = f"spun {part} {axis}", s.quat(part)
    change = quaternions.multiply(now, quaternions.inverse(mem.get(f"{key} from", now)))
    mem[f"{key} from"] = now
    mem[key] = mem.get(key) + 2 * change[:, 0].sign() * change[:, 1 + "xyz".index(axis)].clamp(-1, 1).asin()
    return mem[key].clone()


def _with_palm(s: State, hand: hands.Hand, vector: list[float]) -> Tensor:
    """A vector of the standing pose, turned as the palm has been."""
    return (
        quaternions.matrix(s.quat(hand.palm)) * torch.tensor(hands.in_own_axes(s.robot, hand.palm, *vector))
    ).sum(2)
