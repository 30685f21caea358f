"""Behaviours: each turns one action into reward terms and criteria, sized from the robot's description."""

from collections.abc import Callable

from p2p.reward_templates.behaviours import aerial, fixed_base, poses, travel, turning
from p2p.reward_templates.intent import TRAVELS, Action
from p2p.reward_templates.stage import Stage

BEHAVIOURS: dict[str, Callable[[Action, Stage], None]] = {
    **dict.fromkeys(TRAVELS, travel.travel),
    "turn": turning.turn,
    "spin": turning.turn,
    "jump": aerial.jump,
    "flip": aerial.flip,
    "crouch": poses.crouch,
    "stand": poses.stand,
    "balance": poses.stand,
    "poles": fixed_base.balance_poles,
    "reach": fixed_base.reach,
    "push": fixed_base.push,
}
