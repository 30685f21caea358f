"""How a legged robot holds itself while it does something else: on its feet, low, or on some of them."""

from p2p.reward_templates.body import SIDES
from p2p.reward_templates.inline import Expression, terms
from p2p.reward_templates.recipe import Recipe, rough

CROUCH = 0.7
"""A crouch is at most this share of the standing height."""
SETTLE = 2.0


def choose_support(r: Recipe) -> None:
    """Sets `r.support` from the feet to stand on or to lift. Other parts stay in the option `off_floor`."""
    feet, limbs = r.robot.feet, r.take("limbs")
    if not limbs and not r.has("off_floor"):
        return
    r.require(feet, "has no legs")
    lifted = dict.fromkeys(part for phrase in r.take("off_floor", ()) for part in _lifted(r, phrase, limbs))
    support = r.body.named(limbs) if limbs else feet
    r.require(set(support) <= set(feet), f"can stand only on its feet: {', '.join(feet)}")
    if limbs and len(feet) - len(lifted.keys() & feet) == len(support) and not SIDES.keys() & limbs.split():
        support = feet  # "on three legs, with the front left one up"
    if others := tuple(part for part in lifted if part not in feet):
        r.modifiers["off_floor"] = others
    r.require(
        not (limbs and support != feet and lifted.keys() & support), "cannot both stand on a foot and lift it"
    )
    support = tuple(foot for foot in support if foot not in lifted)
    r.require(support, "needs a foot on the floor")
    if len(support) < len(feet):
        r.support = support
        r.manner.append(f"on {' and '.join(support)} alone")
    elif limbs:
        r.manner.append({1: "on its one foot", 2: "on both feet"}.get(len(feet), "on all its feet"))
        r.modifiers["every_foot"] = True


def _lifted(r: Recipe, phrase: str, limbs: str | None) -> tuple[str, ...]:
    if limbs and phrase.startswith("other"):
        return tuple(foot for foot in r.robot.feet if foot not in r.body.named(limbs))
    if phrase.split()[0] in ("one", "1") and len(r.robot.feet) > 1:  # the one that it would least stand on
        return tuple(set(r.robot.feet) - set(r.body.named(f"{len(r.robot.feet) - 1} legs")))
    return r.body.named(phrase)


def rests_on(r: Recipe, feet: tuple[str, ...], share: float) -> None:
    for index, foot in enumerate(feet if len(feet) > 1 else (), 1):
        claim, args = f"Puts its weight on {foot}.", {"parts": foot}
        r.demand(
            f"foot{index}_down", claim, "touching", args=args, at_least=share, start=SETTLE, pay=0.25 * share
        )


def keep_stance(r: Recipe, wanted: tuple[float, float] = (0.0, 0.0)) -> None:
    """On the feet that it was asked to be on. `wanted` is its speed forward and left, in m/s."""
    if "stays_up" in r.demands or not r.robot.feet:
        return
    if "posture" in r.groups:
        keep_low(r)
    elif r.support:
        on_some_feet(r)
    else:
        on_feet(r, wanted)


def on_feet(r: Recipe, wanted: tuple[float, float] = (0.0, 0.0)) -> None:
    # The narrower its stance, the more it must be shown where its feet belong.
    tippiness, own, (forward, left) = r.body.tippiness * ("hops" not in r.demands), r.course.turned, wanted
    r.term("upright", 0.3 + 0.3 * tippiness, lambda s: terms.upright(s) * terms.height(s).clamp(max=1))
    r.term("balance", tippiness, lambda s: terms.balanced(s, 0.75 * forward, 0.75 * left, own))
    if "tall" not in r.terms:
        r.term("tall", 0.6 * tippiness, lambda s: terms.near(terms.height(s), 0.98, 0.08))
    r.fails(lambda s: terms.fallen(s, tilt=0.8 - 0.1 * tippiness, low=0.65 + 0.13 * tippiness))
    if tippiness:
        r.observe("footing", lambda s: terms.footing(s))
        r.observe("com_vel", lambda s: s.com_vel)
    claim = "Stays on its feet, the right way up."
    r.demand("stays_up", claim, "upright", "upright", "balance", "tall", at_least=1.0, weight=2)


def keep_body_clear(r: Recipe) -> None:
    """Or it might walk on its knees. On terrain, a shin may brush the ground."""
    if parts := r.body.solid(*r.robot.feet, *(leg.lower for leg in r.body.legs if not r.body.erect)):
        r.term("clear", -1.0, lambda s: s.touched(*parts))
        fields = {"args": {"parts": parts}, "at_most": 0.02, "scale": 0.5}
        r.demand("clear", "Keeps its body and thighs off the ground.", "touching", "clear", **fields)


def keep_low(r: Recipe) -> None:
    r.require(r.robot.feet, "has no legs to crouch on")
    r.require(not r.support, "cannot keep low and balance on some legs at once")
    r.require_standing()
    height = r.body.height
    fields = {"unit": "m", "axis": "height", "scale": (1 - CROUCH) * height, "start": 1.0, "weight": 3}
    low = r.demand(
        "low", "Keeps its torso at {}.", "height", "low", at_most=round(CROUCH * height, 2), **fields
    )
    aim = r.param("crouch_height", min((low.most or height) / height, 1) - 0.08)
    r.term("low", 1.5, lambda s: terms.toward(1 - terms.height(s), 1 - aim))
    r.term("upright", 0.3, lambda s: terms.upright(s))
    r.fails(lambda s: terms.fallen(s, tilt=0.8, low=0.3))
    claim = "Stays the right way up, with its torso off the floor."
    r.demand("stays_up", claim, "upright", "upright", args={"min_height": 0.25}, at_least=1.0)
    if r.body.erect:  # kneeling is low too
        fields = {"args": {"parts": r.body.solid(*r.robot.feet)}, "scale": 0.5, "start": 1.0, "pay": 1.0}
        r.demand("on_feet", "Only its feet touch the floor.", "touching", at_most=0.0, **fields)


def on_some_feet(r: Recipe) -> None:
    r.require_standing()
    robot, support, window = r.robot, r.support, {"start": SETTLE}
    lifted = [foot for foot in robot.feet if foot not in support]
    # With every foot at one end off the floor, the torso has to tip.
    end = next(
        (end for end in ("front", "back") if {*support} <= {*robot.roles.get(f"{end}_feet", ())}), None
    )
    if end == "front":  # a mere lean would lift the back feet, and is no handstand
        r.term("steep", 1.0, lambda s: terms.toward(s.tilt("torso"), 0.95))
        r.demand("steep", "Tips its torso {}.", "tilt", "steep", at_least=45.0, unit="°", **window)
    if end:
        r.accept("upright")
    else:
        r.term("upright", 0.5, lambda s: terms.upright(s))
        lean = {"max_tilt": 60.0, "min_height": 0.5}
        r.demand(
            "never_tips", "Never tips its torso more than 60°.", "upright", "upright", args=lean, at_least=1.0
        )
    gap = rough(0.15 * r.body.height)
    claim, args = (
        f"Holds {' and '.join(lifted)} at least {gap:g} m off the floor.",
        {"parts": lifted, "gap": gap},
    )
    r.demand("lifted", claim, "held_clear", "lift", "poised", args=args, at_least=0.98, weight=3, **window)
    fields = {"args": {"parts": lifted}, "unit": "m", "axis": "height", "usual": 2 * gap, **window}
    raised = r.demand("lift_height", "Holds them {} up on average.", "clearance", "lift", **fields)
    aim = r.param("lift_aim", raised.aim(3 * gap))
    r.term("lift", 1.0, lambda s: (s.clearance(*lifted) / aim).clamp(0, 1))
    r.term("poised", 1.0, lambda s: terms.over(s, support))
    r.term("support", 0.3, lambda s: s.touching(*support))
    r.term("tall", 0.5, lambda s: terms.height(s).clamp(max=1.1))
    tilt = 2.0 if end else 0.8
    r.fails(lambda s: terms.fallen(s, tilt=tilt, low=0.6) | ((s.stage_time > 1.5) & s.touched(*lifted)))
    # The ankle may rest on the floor, as a heel does.
    allowed = sorted({*support, *(r.body.part(foot).parent for foot in support)})
    others = {"parts": [name for name in robot.roles["whole_body"] if name not in allowed]}
    r.demand(
        "alone", "Nothing else touches the floor.", "touching", "lift", args=others, at_most=0.0, **window
    )
    if "travel" not in r.groups:
        claim, args = "Rests on them rather than leaping.", {"parts": allowed}
        r.demand("supported", claim, "touching", "support", args=args, at_least=0.8, **window)
        rests_on(r, support if len(support) > 2 else (), 0.8)
    claim, args = "Stands tall rather than sitting or lying.", {"max_tilt": 120.0, "min_height": 0.8}
    r.demand("stays_up", claim, "upright", "tall", args=args, at_least=0.98, **window)
    r.enforced_by |= {"limbs": "lifted", "off_floor": "lifted"}


def stay_in_place(r: Recipe, weight: float = 0.7, settle: float = 0.0, asked: bool = True) -> None:
    """Unless `asked`, only once a comparative such as "less drift" has given it a bound."""
    usual, since = rough(0.6 * r.robot.size), (r.start or 0.0) + settle
    fields = {"unit": "m", "axis": "drift", "usual": usual, "scale": 3 * usual, "start": settle}
    claim, most = "Strays {} from one spot.", usual if asked else None
    if bounds := r.demand("in_place", claim, "drift", "in_place", at_most=most, meets=["in_place"], **fields):
        width = r.param("drift_width", (bounds.most or usual) / 2)
        r.observe("displacement", lambda s: terms.displacement(s, s.stage_mem, since).tanh())
        r.term(
            "in_place",
            weight,
            lambda s: terms.near(terms.displacement(s, s.stage_mem, since).norm(dim=1), 0, width),
        )


def hold_still(r: Recipe, settle: float, slack: float = 1.0, weight: float = 1.0) -> None:
    calm = rough(0.05 * r.body.speed * slack + 0.35 * r.push)
    fields = {"unit": "m/s", "axis": "motion", "scale": 8 * calm, "start": settle, "weight": 2}
    meets = ["still", "in_place", "steadily", "endless"]
    bounds = r.demand(
        "still", "Holds still: its parts move at {}.", "motion", "still", at_most=calm, meets=meets, **fields
    )
    width = r.param("still_width", 3 * (bounds.most or calm))
    r.term("still", weight, lambda s: terms.still(s, width))


def stand_tall(r: Recipe, settle: float) -> None:
    r.term("tall", 0.5, lambda s: terms.near(terms.height(s), 1, 0.15) * terms.home_pose(s))
    pose = {"max_tilt": 25.0, "min_height": 0.75}
    r.demand("tall", "Stands tall.", "upright", "tall", args=pose, at_least=1.0, start=settle, weight=2)


def settled(r: Recipe) -> Expression:
    """1 standing at rest."""
    calm = 0.2 * r.body.speed
    return lambda s: terms.upright(s) * terms.near(terms.height(s), 0.95, 0.2) * terms.still(s, calm)


def end_standing(r: Recipe) -> None:
    """For a move whose term `settle` pays for the standing that follows it."""
    pose, calm = {"max_tilt": 25.0, "min_height": 0.75}, rough(0.12 * r.body.speed)
    claim = "Ends standing upright on its feet."
    r.demand(
        "lands", claim, "upright", "settle", args=pose, at_least=1.0, weight=2, start=-1.5, meets=["no_falls"]
    )
    fields = {"unit": "m/s", "scale": 6 * calm, "start": -1.5, "meets": ["steadily", "still"]}
    claim = "Comes to rest: its parts move at {}."
    rest = r.demand("steady", claim, "motion", "settle", "still", at_most=calm, axis="motion", **fields)
    if rest.moved and rest.most:
        last = r.seconds - 3.0
        width = r.param("still_width", rest.most)
        r.term("still", 1.0, lambda s: (s.stage_time > last) * terms.still(s, width))


def only_on_feet(r: Recipe, start: float, tilt: float = 60.0) -> None:
    """However low or bent it is, up to `tilt` degrees."""
    robot = r.robot
    # The ankle may rest on the floor, as a heel does.
    others = r.body.solid(*robot.feet, *(leg.lower for leg in r.body.legs if not r.body.erect))
    lean = {"max_tilt": tilt, "min_height": 0.4}
    r.demand(
        "stays_up", "Never falls.", "upright", args=lean, at_least=1.0, weight=2, pay=0.5, meets=["upright"]
    )
    claim, args = "Only its feet touch the floor.", {"parts": others}
    r.demand("on_feet", claim, "touching", args=args, at_most=0.0, scale=0.5, start=start, pay=0.3)
    r.term("balance", r.body.tippiness, lambda s: terms.balanced(s))
    r.observe("footing", lambda s: terms.footing(s))
    r.fails(lambda s: terms.fallen(s, tilt=tilt / 57.3, low=0.4) | s.touched(*others))
