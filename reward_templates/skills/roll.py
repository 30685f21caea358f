import math

from p2p.reward_templates.directions import FLIPS
from p2p.reward_templates.inline import StagedState, Tensor, terms
from p2p.reward_templates.motions import floor, leap, stance
from p2p.reward_templates.motions.keyframes import tuck_of
from p2p.reward_templates.recipe import Keyframes, Recipe
from p2p.reward_templates.skill import skill


@skill(
    {"roll, tumble, shoulder/gymnastic roll": {}, "side/lateral roll": {"lateral": True}},
    descriptions="""
    It starts upright from standing, and crouches and drops down low, with its hands on the floor.
    It tucks its head and chin in toward its chest, and curls up.
    It goes, rolls, tumbles and rotates its whole body over its head, shoulders and back along the floor,
    through a somersault.
    It rocks, tips over to one side, and passes across its back.
    It goes head over heels along the floor.
    It comes back up onto its feet, rises and returns to stand upright or crouch.
    """,
    examples=["do a forward roll", "roll backward", "roll to the left"],
    parameters=("count", "plural", "direction", "angle", "up", "aloft"),
    absorbs=["get_up"],
    redirect=lambda options: "roll_over" if "lying_on" in options else "flip" if "aloft" in options else None,
    passed_on=["HalfCheetah-v5"],
)
def roll(r: Recipe) -> None:
    """A whole turn over its back on the floor, forward unless stated. It ends upright at rest."""
    count, direction = leap.begin(r, "roll"), r.take("direction", "forward")
    axis, sign = FLIPS[direction]
    r.require(axis in r.robot.freedoms, f"moves in a plane, so it cannot roll {direction}")
    r.require(r.take("angle", math.tau) == math.tau, "turns 360 degrees in a roll")
    r.doing.append(f"roll {direction} over the floor{f' {count} times' * (count > 1)}, and end on its feet")
    leap.turn_over(r, direction, count, weight=4)
    claim, way = "Stays on the floor: it turns {} in any flight.", {"direction": direction}
    r.demand(
        "on_floor",
        claim,
        "air_rotation",
        "grounded",
        args=way,
        at_most=120.0,
        unit="°",
        scale=240.0,
        meets=["grounded"],
        weight=2,
    )
    args = {"parts": r.body.chest}
    r.demand("on_back", "Its trunk rolls on the floor.", "touching", "on_back", args=args, at_least=0.03)
    trunk, near = r.body.chest, 0.3 * r.body.height
    goal, rest = r.param("goal_angle", sign * count * math.tau), stance.settled(r)

    def angle(s: StagedState) -> Tensor:
        return terms.turned(s, s.stage_mem, axis)

    r.term("rotation", 3.0, lambda s: terms.toward(angle(s), goal))
    r.term("grounded", -2.0, lambda s: terms.airborne(s))
    r.term("on_back", -3.0, lambda s: terms.inverted(s) * (s.clearance(trunk) / near).clamp(max=1))
    r.term("settle", 1.5, lambda s: terms.near(angle(s), goal, 0.5) * rest(s))
    r.observe("angle", angle)
    begun, tuck = round(r.course.angles.get(axis, 0)), tuck_of(r.robot)

    def keyframes(slower: float) -> Keyframes:
        quarter, end = 0.35 * slower, begun + sign * count * 360
        rolling = [
            {"time": 0.6 + n * quarter, axis: begun + sign * n * 90, "joints": tuck}
            for n in range(1, 4 * count)
        ]
        low, over = floor.squatting(r, 0.7), 0.6 + 4 * count * quarter
        return [
            {"time": 0.5, **low},
            *rolling,
            {"time": over, **low, axis: end},
            {"time": over + 0.8, "on": "feet", axis: end},
        ]

    r.sketched(keyframes)
    r.course.angles[axis] = begun + sign * count * 360
    leap.land(r, count + 1)
    r.accept("upright")
