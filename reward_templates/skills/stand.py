from p2p.reward_templates.motions import stance
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import library, skill


@skill(
    {
        "stand (there)": {},
        "stand (up) straight/tall (up), straighten up": {"upright": True},
        "stop/halt/freeze/brake/pause (moving), come to (complete/full/dead) stop/halt/rest/standstill": {
            "still": True
        },
        "rest, wait, idle, do nothing": {"still": True, "idle": True},
    },
    descriptions="""
    It stands in one place like a statue, with its feet planted flat on the floor, and keeps its balance.
    Its legs are straight and bear its weight over its feet, and it makes small corrections to balance.
    It holds its head and chest up high.
    It slows down or has landed, and comes to rest.
    Never take a step, walk, move or shuffle its feet, sway, wobble, shift, fidget or collapse.
    """,
    examples=["stand still", "walk forward, then stop", "stand up to pushes"],
    parameters=("idle",),
    redirect=lambda options: "balance" if options.keys() & {"limbs", "off_floor"} else None,
    passed_on=["Hopper-v5"],
)
def stand(r: Recipe) -> None:
    """Its parts move at 0.05 V or less, within 25° of upright and above 0.75 H. It has 2 s to settle, and
    may move more under pushes."""
    robot, skills = r.robot, library()
    r.require(
        not r.take("idle") or (robot.freedoms and not r.lying),
        "has no stance to rest in: say what it should do",
    )
    if "poles" in robot.roles or r.lying:
        return skills["get_up" if r.lying else "balance_poles"].write(r)
    r.require(robot.feet or (robot.swims and r.has("still", "in_place")), "has no legs to stand on")
    r.doing.append("stand still" if robot.feet else "hold still")
    r.idle_passes = True
    r.lasts(10.0 if r.push else 6.0 if r.first else 3.0, stance.SETTLE)
    stance.hold_still(r, stance.SETTLE)
    if robot.feet:
        stance.stand_tall(r, stance.SETTLE)
        stance.keep_stance(r)
        stance.stay_in_place(r, weight=0.5, settle=stance.SETTLE, asked=False)
    return None
