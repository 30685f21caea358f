"""The rhythm and the pattern of the feet."""

import math
from collections.abc import Sequence

from p2p.reward_templates.directions import TROT
from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions.locomotion import Travel
from p2p.reward_templates.recipe import Recipe

STEPPING = """
    The legs alternate, left and right, stepping one foot in front of or behind the other.
    It lifts each foot off the floor, swings the leg forward and plants it.
    Each leg lands and touches down, pushes off the floor, carries the weight along or across, and is used
    alike.
    Never drag, slide or shuffle a foot.
"""


def require_legs(r: Recipe, verb: str, least: int = 2) -> None:
    r.require(r.robot.freedoms, "has a fixed base, so it cannot travel")
    r.require(r.robot.feet, f"has no legs to {verb} on, but it can swim")
    r.require(len(r.support or r.robot.feet) >= least, f"has one leg to go on: it can hop, not {verb}")


def step_with_every_foot(r: Recipe, going: Travel) -> None:
    if going.window and len(r.robot.feet) > 1 and not r.support:
        r.demand(
            "steps",
            "Steps with every foot.",
            "step_rate",
            "stepping",
            "lifting",
            at_least=0.4,
            **going.window,
        )


def keep_rhythm(
    r: Recipe, going: Travel, beats: float, firmness: float, lift: float = 0.1, late: Sequence[str] = TROT
) -> None:
    """The feet take turns, in a cycle of so many of the body's beats.

    `firmness` is how strongly a shuffle or a limp is ruled out, from 0 to 1. `lift` is a share of its height.
    """
    if len(r.robot.feet) < 2 or r.support:
        return
    body, tippiness = r.body, r.body.tippiness
    # Keeping from toppling sideways needs quick steps.
    period = r.param("step_period", (beats - max(beats - 1.8, 0) * tippiness) * body.beat)
    height = r.param("step_lift", (lift * body.height + 0.02) * (1.6 if r.on_terrain else 1))
    r.observe("step_clock", lambda s: terms.clock(s, period))
    r.term(
        "stepping",
        0.6,
        lambda s: (
            terms.stepping(s, period, height) if late is TROT else terms.stepping(s, period, height, late)
        ),
    )
    # Stiff servos creep along on exploration noise alone.
    firmness = max(firmness, tippiness, any(a.kind == "position" for a in r.robot.actuators))
    r.term(
        "lifting",
        1.2 * firmness,
        lambda s: (
            terms.lifting(s, period, 0.5 * height)
            if late is TROT
            else terms.lifting(s, period, 0.5 * height, late)
        ),
    )
    if tippiness and late is TROT and (r.push or r.robot.deployable):  # noise alone never lifts a foot
        r.observe("step_clock", lambda s: terms.clock(s, period).repeat(1, 3))  # or it is lost among joints
        r.term("shifting", 1.5, lambda s: terms.shifting(s, period))
    if body.erect and going.forward:
        stride = r.param(
            "stride", math.copysign(0.4 * min(abs(going.forward) * period, 1.4 * body.height), going.forward)
        )
        r.term("striding", 0.6, lambda s: terms.striding(s, period, stride))
        # Asked for from the start, full strides keep one that can topple from ever finding its balance.
        r.term(
            "even",
            firmness,
            lambda s: (s.stage_time > 2.5 * tippiness) * (1 - terms.misstep(s, period, stride) / 2),
        )
        if going.window:
            claim = "Puts one foot in front of the other."
            r.demand("alternates", claim, "lead_changes", "striding", "even", at_least=0.8, **going.window)


def keep_phases(r: Recipe, going: Travel, late: Sequence[str]) -> None:
    """Judges the pattern that `keep_rhythm` pays for."""
    r.require(
        going.window and not r.support, "needs all of its feet, and further to go, to be judged on that gait"
    )
    first, *others = r.robot.feet
    delay = {foot: sum(foot in r.robot.roles.get(side, ()) for side in late) % 2 for foot in r.robot.feet}
    for index, foot in enumerate(others, 1):
        together = delay[foot] == delay[first]
        claim = f"{first} and {foot} {'move together' if together else 'take turns'}."
        bounds = {"at_least": 0.5} if together else {"at_most": -0.3}
        fields = {"args": {"a": first, "b": foot}, "scale": 1.5, **bounds, **going.window}
        r.demand(f"phase{index}", claim, "in_phase", "stepping", "lifting", **fields)
