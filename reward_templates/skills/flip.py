import math

from p2p.reward_templates.directions import FLIPS
from p2p.reward_templates.inline import StagedState, Tensor, terms
from p2p.reward_templates.motions import leap, stance
from p2p.reward_templates.motions.keyframes import leaps
from p2p.reward_templates.recipe import Recipe, rough
from p2p.reward_templates.skill import skill

FLIGHT = 0.8
"""In seconds."""


@skill(
    {
        "flip, somersault, salto": {},
        "back flip/tuck/somersault": {"direction": "backward"},
        "front flip/tuck/somersault": {"direction": "forward"},
        "side/lateral flip/somersault, barrel roll": {"lateral": True},
    },
    descriptions=leap.TAKING_OFF
    + """
    It tucks, and pulls its knees and legs in tight toward its chest.
    It goes, rotates, turns and spins its whole body over in the air, all the way over and around its pitch or
    roll axis.
    It pitches, goes and rotates about its forward or lateral axis, nose down or nose up, and its back comes
    over the top.
    It goes head over heels, and passes through upside down in flight, before it lands.
    It untucks, opens up and extends its legs to come round to standing.
    """
    + leap.LANDING
    + "Never let its head, back or torso touch or hit the floor, or land on them.",
    examples=[
        "do a backflip",
        "do two front flips",
        "do a backflip and land softly",
    ],
    parameters=("count", "plural", "direction", "one_flight", "high", "up", "aloft", "angle"),
    redirect=lambda options: "roll_over" if "lying_on" in options else None,
    absorbs=["jump"],
    passed_on=["HalfCheetah-v5", "Hopper-v5"],
)
def flip(r: Recipe) -> None:
    """Exactly so many, backward unless stated, and airborne while upside down. The torso never touches the
    floor, and it ends upright at rest."""
    robot, count, direction = r.robot, leap.begin(r, "flip"), r.take("direction", "backward")
    (axis, sign), way = FLIPS[direction], {"direction": direction}
    r.require(axis in robot.freedoms, f"moves in a plane, so it cannot flip {direction}")
    r.require(not r.course.turned, "cannot be judged on a flip after a turn")
    turns = r.take("angle", math.tau) / math.tau
    r.require(turns in (1, count), f"turns 360 degrees in a flip, not {360 * turns:g}")
    fields = {"args": way, "axis": "count", "weight": 3}
    claim = f"Flips {direction}, in the air while upside down: {{}}."
    counted = r.demand("flips", claim, "flips", "air", at_least=count, at_most=count, **fields)
    count = min(max(round(counted.least or counted.most or 1), 1), leap.MAX_COUNT)
    leap.turn_over(r, direction, count, weight=3)
    if one_flight := r.take("one_flight"):
        r.demand(
            "one_flight",
            "Does them all in one flight.",
            "air_rotation",
            "air",
            args=way,
            at_least=count * 360 - 200,
        )
    least, fields = (
        rough(0.5 * r.body.height) if r.take("high") else None,
        {"unit": "m", "axis": "height", "usual": 0.4 * r.body.height},
    )
    height = r.demand(
        "height", "Rises {} in flight.", "jump_height", "air", at_least=least, pay=1.0, **fields
    )
    claim = "Its torso and head never touch the floor."
    r.demand("no_crash", claim, "touching", "crash", args={"parts": "torso"}, at_most=0.0, scale=0.3)
    goal, rest, column = (
        r.param("goal_angle", sign * count * math.tau),
        stance.settled(r),
        ("roll", "pitch").index(axis),
    )

    def angle(s: StagedState) -> Tensor:
        return terms.turned(s, s.stage_mem, axis)

    r.term("rotation", 1.0, lambda s: terms.toward(angle(s), goal))
    # Signed by the way it spins, or rocking back and forth upside down would pay.
    r.term(
        "air",
        2.0,
        lambda s: (
            terms.inverted(s)
            * terms.height(s).clamp(max=2)
            * (s.root_ang_vel[:, column] / (sign * 6)).clamp(-1, 1)
            * (angle(s) / goal < 1)
        ),
    )
    r.term("settle", 1.5, lambda s: terms.near(angle(s), goal, 0.5) * rest(s))
    r.term("crash", -1.5, lambda s: s.touched("torso"))
    if "yaw" in robot.freedoms or not r.first:  # a quaternion cannot tell before the flip from after it
        r.observe("angle", angle)
    flights, each = (1, count) if one_flight else (count, 1)
    seconds = max(FLIGHT * math.sqrt(each), math.sqrt(8 * 1.3 * (height.least or 0) / 9.81))
    before, gap = dict(r.course.angles), 0.25 * r.body.height
    r.sketched(
        lambda longer: leaps(r.body, before, flights, longer * seconds, axis, sign * each * 360),
        {"rotation": None, "air": None, "crash": lambda s: (1 - s.clearance("torso") / gap).clamp(min=0)},
        lambda s: s.touched("torso"),
    )
    r.course.angles[axis] = before.get(axis, 0) + sign * count * 360
    name = {"backward": "backflip", "forward": "front flip"}.get(direction, f"{direction} side flip")
    flips, high = f"{count} {name}s" if count > 1 else f"one {name}", f", {height} high," * bool(height)
    r.doing.append(
        f"do {flips} {'in one flight' if one_flight else 'in the air'}{high} and land upright on its feet"
    )
    stance.stay_in_place(r, weight=0.3, asked=r.has("in_place"))
    leap.land(r, count)
    r.accept("upright")  # said of the landing
