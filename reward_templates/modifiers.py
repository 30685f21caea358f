"""What can be asked of any skill: softly, smoothly, upright, less wobble, and what must not happen."""

from p2p.reward_templates.hardware import spare_the_motors
from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions.stance import rests_on
from p2p.reward_templates.recipe import Recipe, rough

PACES = {"slow": "slowly", "moderate": "at a moderate pace", "fast": "fast", "flat out": "as fast as it can"}
PHRASES = {
    "in_place": "in place",
    "still": "staying there",
    "straight": "in a straight line",
    "no_turning": "without turning",
    "steadily": "steadily",
    "endless": "without stopping",
    "softly": "softly",
    "smoothly": "smoothly",
    "upright": "staying upright",
    "no_falls": "without falling",
    "no_flips": "without flipping",
    "grounded": "without leaving the floor",
}
TERRAIN_WORDS = {"rough": "over rough ground", "slope": "up and down slopes", "stairs": "up and down stairs"}
FAULTS = ("impact", "jerk", "wobble", "drift", "lean", "veer", "motion", "gap", "effort")
"""The axes along which only less can be asked."""


def set_the_scene(r: Recipe) -> None:
    """Before the step's skills, which allow for its pushes and its terrain. Both last the whole episode."""
    if pushed := r.take("pushed"):
        r.require(r.robot.feet and not r.robot.agent, "is not one that p2p can push about")
        usual = (0.5 if len(r.robot.feet) > 2 else 0.18) * r.body.speed
        r.course.push = rough(usual) if pushed is True else pushed
        r.require(0 < r.course.push <= 4 * r.body.speed, f"cannot stand pushes of {r.course.push:g} m/s")
        r.manner.append(f"under pushes of up to {r.course.push:g} m/s from any side")
    if terrain := r.take("terrain"):
        r.require(r.robot.feet, "has no legs to cross it on")
        r.require("travel" in r.groups, "starts on level ground, so it has to travel to meet that")
        if r.robot.terrain or not r.robot.on_terrain:  # or else its scene has its own
            r.require(not r.robot.agent, "has level ground: choose a task with terrain")
            r.require(r.course.terrain in ("", terrain), "can be given one kind of terrain in an episode")
            r.course.terrain = terrain
        r.manner.append(TERRAIN_WORDS.get(r.course.terrain, "over whatever ground its own scene has there"))


def apply_modifiers(r: Recipe) -> None:
    """After the step's skills. Each is a demand with no bounds until something asks for it."""
    r.require(
        not (r.take("no_pause") and "lands" in r.demands),
        "is given time to land and settle, so no step follows that at once",
    )
    r.require(not r.take("from_floor") or r.lying, "starts on its feet: ask it to lie down first")
    soft = r.take("softly")
    _smooth(r, r.take("smoothly") or (soft and not r.robot.feet))
    if r.robot.feet:
        if r.take("every_foot"):
            stays = not r.groups & {"travel", "turn"} and "lands" not in r.demands
            rests_on(r, r.robot.feet, 0.8 if stays else 0.05)
        _soft(r, soft)
        _steady(r)
        _off_floor(r)
    if (
        "turn" not in r.groups
        and "turn" not in r.demands
        and r.take("no_turning")
        and "yaw" in r.robot.freedoms
    ):
        fields = {
            "args": {"axis": "yaw"},
            "at_least": -30 / 360,
            "at_most": 30 / 360,
            "scale": 0.5,
            "pay": 0.3,
        }
        r.demand("heading", "Ends facing the same way, within 30°.", "turns", meets=["no_turning"], **fields)
        r.observe("veered", lambda s: terms.turned(s, s.stage_mem))
    if r.robot.deployable:
        spare_the_motors(r)
    if r.on_terrain and not r.robot.agent:
        r.observe("height_scan", lambda s: s.height_scan)
    most = 0.35 if r.take("thrifty") else None
    claim = "Uses {} of its full effort."
    if effort := r.demand("thrifty", claim, "effort", "thrift", at_most=most, axis="effort", usual=0.35):
        aim = r.param("effort_limit", effort.aim(0.25))
        r.term("thrift", -1.0, lambda s: (terms.effort(s) - aim).clamp(min=0))


def _smooth(r: Recipe, asked: bool) -> None:
    claim, most = "Its actions change by {} of their range in a step.", 0.12 if asked else None
    fields = {"axis": "jerk", "usual": 0.15, "scale": 0.3, "meets": ["smoothly"]}
    if bounds := r.demand("smooth", claim, "action_change", "jerk", at_most=most, **fields):
        harshness = r.param("jerk_scale", min(0.12 / (bounds.most or 0.12), 4) ** 0.5 * (1 + bounds.moved))
        r.term("jerk", -1.0, lambda s: terms.jerk(s) * harshness)


def _soft(r: Recipe, asked: bool) -> None:
    lands, flies = "lands" in r.demands, "lands" in r.demands or "hops" in r.demands
    usual, name = 4.0 if flies else 2.0, f"landing{r.step.label}"
    bounds = r.demand(
        "soft",
        "Meets the floor with {}.",
        "impact",
        "hard_landing",
        at_most=usual if asked else None,
        unit="body weights",
        axis="impact",
        usual=1.25 * usual,
        meets=["softly"],
        scale=2 * usual,
        start=0.5 * r.first,  # the drop from the start state is not its doing
    )
    if bounds.most:
        limit = r.param("impact_limit", bounds.most)
        # A jump has one landing, of a few steps, to set against all that its height earns.
        weight = -12.0 if lands else -3.0 if flies else -1.5
        r.term(
            "hard_landing", weight, lambda s: (terms.landing(s, s.stage_mem, name) / limit - 0.7).clamp(0, 2)
        )


def _steady(r: Recipe) -> None:
    """Measured once it has arrived or landed, or it would pay never to take off."""
    settled = min(
        max(d.fields.get("start", 0.0) for d in r.demands.values()) if r.demands else 0, r.seconds / 2
    )
    start = r.seconds - 3.0 if "lands" in r.demands else settled
    usual, calm = (1.5, 1.2) if r.groups & {"travel", "turn"} else (0.4, 0.4)
    fields = {"unit": "rad/s", "axis": "wobble", "usual": usual, "start": start, "meets": ["no_wobble"]}
    most = calm if r.has("no_wobble") else None
    if wobble := r.demand("wobble", "Its torso rocks at {}.", "wobble", "wobble", at_most=most, **fields):
        rate = r.param("wobble_limit", wobble.most or usual)
        r.term(
            "wobble",
            0.6,
            lambda s: (s.stage_time > start) * terms.near(s.root_ang_vel[:, :2].norm(dim=1), 0, rate),
        )
    if "stays_up" not in r.demands:
        return
    r.enforced_by |= {"no_falls": "stays_up", "no_flips": "stays_up"}
    r.accept("no_falls", "no_flips")
    if "lands" not in r.demands and "hops" not in r.demands and r.has("grounded"):
        r.term("grounded", -1.0, lambda s: terms.airborne(s))
        claim = "Keeps a foot on the floor."
        r.demand("grounded", claim, "airborne", "grounded", at_most=0.02, scale=0.5, meets=["grounded"])
    if "upright" in r.terms:
        most, start = 15.0 if r.has("upright") else None, r.demands["stays_up"].fields.get("start", 0.0)
        fields = {
            "unit": "°",
            "axis": "lean",
            "usual": 20.0,
            "scale": 45.0,
            "start": start,
            "meets": ["upright"],
        }
        if level := r.demand(
            "level", "Its torso leans {} on average.", "tilt", "level", at_most=most, **fields
        ):
            lean = r.param("lean_limit", (level.most or 15.0) / 57.3)
            r.term("level", 0.5, lambda s: terms.upright(s, lean))
    if "low" not in r.demands:
        fields = {"unit": "m", "axis": "height", "usual": r.body.height, "scale": 0.3 * r.body.height}
        r.demand("low", "Carries its torso at {}.", "height", pay=1.5, start=settled, **fields)


def _off_floor(r: Recipe) -> None:
    if parts := r.take("off_floor"):
        named, start = " and ".join(parts), 3.0 * bool(r.lying)
        r.term("off_floor", -1.0, lambda s: s.touched(*parts))
        fields = {"args": {"parts": list(parts)}, "scale": 0.3, "start": start, "meets": ["off_floor"]}
        r.demand(
            "off_floor", f"Keeps its {named} off the floor.", "touching", "off_floor", at_most=0.0, **fields
        )
        r.manner.append(f"with its {named} off the floor")
