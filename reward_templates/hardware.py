"""The limits that every verdict on a deployable robot includes, whoever writes the other criteria."""

from typing import Any

from p2p.reward_templates.inline import terms
from p2p.reward_templates.recipe import Recipe

LIMITS: list[dict[str, Any]] = [
    {
        "name": "torque_limit",
        "sentence": "No motor's root-mean-square torque is over 50% of its limit.",
        "measure": "motor_load",
        "at_most": 0.5,
    },
    {
        "name": "speed_limit",
        "sentence": "No joint moves faster than its motor can.",
        "measure": "motor_speed",
        "at_most": 1.0,
    },
    {
        "name": "jitter_limit",
        "sentence": "Its joint targets jitter by 0.1 rad or less.",
        "measure": "action_jitter",
        "at_most": 0.1,
        "scale": 0.4,
    },
]


def spare_the_motors(r: Recipe) -> None:
    """Their criteria, and the terms that push toward them."""
    r.term(
        "torque", -1.0, lambda s: terms.load(s).square().mean(1) + (terms.load(s) - 0.6).clamp(min=0).mean(1)
    )
    r.term("overspeed", -1.0, lambda s: terms.overspeed(s))
    r.term("chatter", -0.4, lambda s: terms.chatter(s, s.stage_mem))
    for limit, term in zip(LIMITS, ("torque", "overspeed", "chatter"), strict=True):
        fields = {key: value for key, value in limit.items() if key in ("at_most", "scale")}
        r.demand(limit["name"], limit["sentence"], limit["measure"], term, **fields)
