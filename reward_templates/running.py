"""The judge's measures, as a reward can follow them from step to step. Any criterion can then be paid for."""

import math
from collections.abc import Mapping
from typing import Any

from p2p.reward_templates.inline import Expression, terms

SHARES = ("upright", "touching", "held_clear", "airborne", "gripped", "held", "dropped", "set_down")
"""The measures of which each step gives 0 or 1."""
MARGIN = 0.3
"""A term aims so far inside its criterion's bounds, as a share of its width."""


def running(measure: str, args: Mapping[str, Any]) -> Expression | None:
    """What the measure averages, sums or takes the extreme of. None if a reward cannot follow it."""
    a, b, part = args.get("a", ""), args.get("b", ""), args.get("part", "")
    way, own, axis = args.get("direction", "forward"), args.get("own_heading", False), args.get("axis", "yaw")
    parts, on, about = args.get("parts", "torso"), args.get("on"), args.get("axis", "z")
    parts = [parts] if isinstance(parts, str) else parts
    tilt, low = math.radians(args.get("max_tilt", 50)), args.get("min_height", 0.6)
    found: dict[str, Expression] = {
        "speed": lambda s: terms.speed(s, way, own),
        "travel": lambda s: terms.travelled(s, s.stage_mem, way, own),
        "drift": lambda s: terms.displacement(s, s.stage_mem).norm(dim=1),
        "distance_to": lambda s: terms.way_to(s, args["x"], args["y"]).norm(dim=1),
        "turns": lambda s: terms.turned(s, s.stage_mem, axis) / math.tau,
        "turn_rate": lambda s: s.root_ang_vel[:, ("roll", "pitch", "yaw").index(axis)],
        "heading_error": lambda s: s.yaw.abs().rad2deg(),
        "wobble": lambda s: s.root_ang_vel[:, :2].norm(dim=1),
        "motion": lambda s: terms.motion(s),
        "top_speed": lambda s: s.vel(part or "torso").norm(dim=1),
        "effort": lambda s: terms.effort(s),
        "action_change": lambda s: terms.jerk(s).sqrt() / 2,
        "upright": lambda s: (~terms.fallen(s, tilt, low)).float(),
        "tilt": lambda s: s.tilt(*parts).rad2deg(),
        "elevation": lambda s: terms.elevation(s, axis),
        "height": lambda s: s.height(part) if part else s.height(),
        "clearance": lambda s: s.clearance(*parts),
        "distance": lambda s: terms.distance(s, a, b),
        "offset": lambda s: terms.offset(s, a, b, way),
        "joint_position": lambda s: s.joint(args["joint"]),
        "touching": lambda s: (s.touched(*parts, on=on) if on else s.touched(*parts)).float(),
        "contact_force": lambda s: s.force(*parts, on=on),
        "gripped": lambda s: terms.gripped(s, part).float(),
        "held": lambda s: terms.holding(s, part).float(),
        "dropped": lambda s: terms.dropped(s, part).float(),
        "set_down": lambda s: (terms.resting(s, part) & ~s.touched(part)).float(),
        "raised": lambda s: terms.raised(s, part),
        "opening": lambda s: terms.opening(s, part),
        "object_turn": lambda s: terms.spun(s, s.stage_mem, part, about).rad2deg(),
        "held_clear": lambda s: (s.clearance(*parts) / args["gap"]).clamp(0, 1),
        "airborne": lambda s: terms.airborne(s).float(),
        "jump_height": lambda s: terms.best(s.stage_mem, "highest", terms.flight_height(s, s.stage_mem)),
        "jumps": lambda s: terms.jumps(s, s.stage_mem, args.get("min_height", 0.02)),
        "flips": lambda s: terms.flips(s, s.stage_mem, way),
    }
    return found.get(measure)


def term_for(criterion: Mapping[str, Any]) -> Expression | None:
    """About 1 while the criterion is met with a margin, and less the further it is from that."""
    if not (value := running(criterion.get("measure") or "", criterion.get("args", {}))):
        return None
    least, most = criterion.get("at_least"), criterion.get("at_most")
    width = (criterion.get("scale") or max(abs(least or 0), abs(most or 0)) or 1.0) / 3
    margin = MARGIN * width if least is None or most is None else min(MARGIN * width, (most - least) / 2)
    if criterion["measure"] in SHARES:
        margin, width = 0.0, 0.5
    low, high = None if least is None else least + margin, None if most is None else most - margin
    return lambda s: terms.within(value(s), low, high, width)
