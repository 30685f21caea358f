"""Bringing a tip or an object to a goal."""

from p2p.reward_templates.inline import terms
from p2p.reward_templates.recipe import Recipe, rough

DESCRIPTIONS = """
    The target appears and is placed at a random location.
    It moves, swings and rotates its arm, shoulder, elbow, links and joints around, and brings the tip over
    toward, near and onto the target.
    It minimises the distance between the tip and the target, getting closer until it reaches and touches it.
    It arrives, stops, and sits and rests there on the red target, at zero distance.
    Never drift, slide or move away from or past the target, or overshoot.
"""


def bring(r: Recipe, mover: str, goal: str) -> None:
    robot, pace = r.robot, r.take("pace")
    allowed = max(robot.episode_seconds, 1.5) * {"slow": 2.0, "fast": 0.6, "flat out": 0.5}.get(pace, 1.0)
    deadline, r.held = r.take("deadline"), r.asked_seconds or 0.3
    r.require(deadline is None or 0.2 <= deadline <= 30, "can be given 0.2 to 30 s to arrive")
    allowed = deadline + 0.3 if deadline else allowed
    r.seconds, r.steady = allowed + (r.asked_seconds or 0.0), False
    r.doing[-1] += f" for {r.asked_seconds:g} s" if r.asked_seconds else ""
    r.doing[-1] += f", arriving within {deadline:g} s" if deadline else ""
    claim = f"Ends with {robot.part(mover).name} staying {{}} from {robot.part(goal).name}."
    fields = {
        "args": {"a": mover, "b": goal, "stat": "max"},
        "unit": "m",
        "axis": "gap",
        "scale": robot.size / 2,
    }
    fields |= {"start": -r.held, "weight": 3, "meets": ["still", "steadily", "in_place"]}
    most_gap = tolerance(r, round(0.09 * robot.size, 3))
    gap = r.demand("arrives", claim, "distance", "arrived", at_most=most_gap, **fields)
    within = r.param("arrival_width", gap.most or robot.size)
    r.term("closer", -2.0, lambda s: terms.distance(s, mover, goal) / robot.size)
    r.term("arrived", 0.5, lambda s: terms.near(terms.distance(s, mover, goal), 0, within))
    if robot.end_effectors:  # whose actions are along the same axes
        r.observe("way", lambda s: s.pos(goal) - s.pos(mover))
    most = rough(3 * robot.size / allowed) if pace == "slow" else None
    fields = {"args": {"part": "tip"}, "unit": "m/s", "axis": "speed", "usual": 4 * robot.size / allowed}
    speed = r.demand("unhurried", "Its tip's top speed is {}.", "top_speed", "hurry", at_most=most, **fields)
    if speed.most:
        limit = r.param("speed_limit", speed.most)
        r.term("hurry", -2.0, lambda s: (s.vel("tip").norm(dim=1) / limit - 0.7).clamp(min=0))
    fields = {
        "args": {"a": mover, "b": goal, "within": float(within)},
        "unit": "s",
        "axis": "-speed",
        "usual": allowed / 2,
    }
    if r.demand(
        "prompt", "Takes {} to arrive.", "arrival_time", "late", "closer", at_most=deadline, **fields
    ).most:
        r.term("late", -1.0, lambda s: (terms.distance(s, mover, goal) > within).float())


def tolerance(r: Recipe, usual: float) -> float:
    """How near it must get, in m."""
    if stated := r.take("within"):
        r.manner.append(f"to within {stated:g} m")
    return float(stated or usual)
