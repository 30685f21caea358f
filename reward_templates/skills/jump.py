from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions import leap
from p2p.reward_templates.recipe import Recipe, rough
from p2p.reward_templates.skill import skill


@skill(
    {
        "jump, leap, vertical/straight jump/leap, spring/launch (straight) up/upward/off/into": {},
        "broad/long jump, pounce": {"usual_direction": "forward"},
    },
    descriptions=leap.TAKING_OFF
    + """
    It is a small jump from the floor, and it swings its weight into it.
    It flies up and rises to its peak height through the air, and lands in front of or behind the spot where
    it took off.
    """
    + leap.LANDING,
    examples=["jump", "jump 0.3 m high", "jump three times", "jump 1 m forward"],
    parameters=(
        "count",
        "plural",
        "direction",
        "high",
        "height",
        "distance",
        "least_distance",
        "far",
        "up",
        "aloft",
    ),
    redirect=lambda options: (
        "jump_turn"
        if options.keys() & {"angle", "around"}
        else "hop"
        if options.keys() & {"endless", "seconds"} and "count" not in options
        else None
    ),
    passed_on=["Ant-v5", "Hopper-v5"],
)
def jump(r: Recipe) -> None:
    """Exactly so many. The best clears 0.12 of the greater of H and 0.6 L, or 0.3 if high, and flies 0.4 H if
    it has a direction. Ends upright at rest."""
    count, standing, direction = (
        leap.begin(r, "jump"),
        r.body.height,
        r.take("direction", "forward" if r.has("far") else None),
    )
    r.require(direction in (None, "forward", "backward"), f"can jump forward or backward, not {direction}")
    r.require(not (direction and r.course.turned), f"cannot be judged on a jump {direction} after a turn")
    r.accept("least_distance", *["straight", "upright"] * (not direction))
    length = 0.0
    if direction:  # a bare "30 cm" is then its length, and otherwise its height
        least = r.take("distance", rough((0.8 if r.take("far") else 0.4) * standing))
        fields = {"args": {"direction": direction}, "unit": "m", "axis": "length", "weight": 2}
        far = r.demand(
            "length", f"Flies {{}} {direction}.", "jump_length", "length", at_least=least, **fields
        )
        length, speed = far.aim(1.3 * least), 0.5 * r.body.speed
        r.require(0.01 <= length <= 5 * standing, f"can be asked to jump 0.01 to {4 * standing:.1f} m far")
        r.term(
            "length",
            1.5,
            lambda s: (
                (s.stage_time < count * leap.SLOT)
                * terms.airborne(s)
                * (terms.speed(s, direction) / speed).clamp(-1, 1)
            ),
        )
    # Beside a low, wide body, a share of its height would hardly show.
    height = (0.3 if r.take("high") else 0.12) * max(standing, 0.6 * r.robot.size)
    height = r.take("height" if r.has("height") else "distance", round(height, 2))
    leap.jump_up(r, count, height, far=-length if direction == "backward" else length)
    if direction:
        r.doing[-1] += f" and {far.least or far.most:.2f} m {direction}"
        r.course.reach += count * length
    r.doing[-1] += " and land on its feet"
