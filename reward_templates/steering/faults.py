"""The dials of what there should be less of: impact, jerk, wobble, drift and the like."""

from collections.abc import Callable

from p2p.reward_templates.stage import Stage
from p2p.reward_templates.steering.dials import Dial, Finder


def impact(stage: Stage) -> Dial | None:
    if not stage.robot.feet:
        return jerk(stage)
    aerial = bool(stage.verbs & {"jump", "flip", "hop"})
    # A jump has one landing, of a few steps, to set against all that its height earns.
    # At -30, a Hopper gave up height for it.
    weight = -12.0 if _lands(stage) else -3.0 if aerial else -1.5
    excess = f'(terms.landing(s, mem, "landing_{stage.start:g}") / LIMIT - 0.7).clamp(0, 2)'
    return Dial(
        "soft",
        "its hardest impact",
        "body weights",
        "impact",
        5.6 if aerial else 2.8,
        {"start": 0.0 if stage.start else 0.5},  # the drop from the start state is not its doing
        finest=2.0 if aerial else 1.1,
        power=1.2,
        terms={"hard_landing": (weight, excess)},
    )


def jerk(stage: Stage) -> Dial:
    # At a limit of 0.12 this is the cost that "smoothly" gives.
    terms = {"jerk": (-1.0, "terms.jerk(s) * min(0.12 / LIMIT, 4) ** 0.5 * 2")}
    noun = "the change of its actions per step"
    return Dial("smooth", noun, "of their range", "action_change", 0.168, finest=0.005, terms=terms)


def wobble(stage: Stage) -> Dial | None:
    if not stage.robot.feet:
        return None
    start = max(_settled(stage), stage.seconds - 3.5 if _lands(stage) else 0)
    calm = _once_landed(stage, "terms.near(s.root_ang_vel[:, :2].norm(dim=1), 0, LIMIT)")
    usual = 1.5 if stage.verbs - {"stand", "balance", "crouch", "jump", "flip"} else 0.4
    noun, terms = "its torso's rocking", {"wobble": (0.6, calm)}
    return Dial("wobble", noun, "rad/s", "wobble", usual, {"start": start}, finest=0.02, terms=terms)


def lean(stage: Stage) -> Dial | None:
    if "upright" not in stage.terms or stage.support:
        return None
    start = 0.0 if stage.robot.starts_upright or stage.start else 3.0
    terms = {"level": (0.5, "terms.upright(s, LIMIT / 57.3)")}
    noun = "its torso's mean lean"
    return Dial("level", noun, "degrees", "tilt", 21.0, {"start": start}, finest=1.0, terms=terms)


def drift(stage: Stage) -> Dial | None:
    if not stage.robot.feet and not stage.robot.swims:
        return None
    if stage.find("speed") or stage.find("length"):
        return None
    start = stage.find("in_place").get("start", stage.find("still").get("start", 0.0))
    away = f"terms.displacement(s, mem, {stage.start + start:g})"
    return Dial(
        "in_place",
        "its drift from one spot",
        "m",
        "drift",
        0.6 * stage.robot.size,
        {"start": start},
        finest=0.03 * stage.robot.size,
        terms={"anchored": (0.5, f"terms.near({away}.norm(dim=1), 0, LIMIT)")},
        inputs={"displacement": f"{away}.tanh()"},
    )


def veer(stage: Stage) -> Dial | None:
    travels = stage.find("speed") and not stage.find("speed")["args"]["own_heading"]
    if not (travels and stage.robot.feet and "yaw" in stage.robot.freedoms):
        return None
    terms = {"heading": (0.5, "terms.near(s.yaw, 0, LIMIT / 57.3)")}
    return Dial(
        "heading", "its mean heading error", "degrees", "heading_error", 17.0, finest=1.0, terms=terms
    )


def motion(stage: Stage) -> Dial | None:
    name = next((name for name in ("still", "steady") if stage.find(name)), None)
    if not name:
        return None
    terms = {"stiller": (0.5, _once_landed(stage, "terms.still(s, 3 * LIMIT)"))}
    fields, usual = {"start": stage.find(name)["start"]}, stage.find(name)["at_most"]
    return Dial(name, "the speed of its parts", "m/s", "motion", usual, fields, finest=0.003, terms=terms)


def gap(stage: Stage) -> Dial | None:
    if not (arrives := stage.find("arrives")):
        return None
    between = f'terms.distance(s, "{arrives["args"]["a"]}", "{arrives["args"]["b"]}")'
    terms = {"arrived": (0.5, f"terms.near({between}, 0, LIMIT)")}
    fields, usual = {"args": arrives["args"], "start": arrives["start"]}, arrives["at_most"]
    return Dial(
        "arrives", "its final gap to the goal", "m", "distance", usual, fields, finest=0.002, terms=terms
    )


def effort(stage: Stage) -> Dial:
    terms = {"thrift": (-1.0, "(terms.effort(s) - 0.7 * LIMIT).clamp(min=0)")}
    return Dial("thrifty", "its effort", "of the most", "effort", 0.35, finest=0.005, terms=terms)


def _lands(stage: Stage) -> bool:
    return bool(stage.verbs & {"jump", "flip"})


def _settled(stage: Stage) -> float:
    return min(2.0 if stage.robot.starts_upright or stage.start else 3.0, stage.seconds / 2)


def _once_landed(stage: Stage, term: str) -> str:
    """Calm pays only as the landing does, or it would pay never to take off."""
    return f"{stage.terms['settle'][1]} * {term}" if _lands(stage) and "settle" in stage.terms else term


def _less(find: Callable[[Stage], Dial | None]) -> Finder:
    return lambda stage, sign: find(stage) if sign < 0 else None


FAULTS = {
    find.__name__: _less(find) for find in (impact, jerk, wobble, lean, drift, veer, motion, gap, effort)
}
