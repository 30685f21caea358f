from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions import gait, locomotion, stance
from p2p.reward_templates.recipe import Recipe, rough
from p2p.reward_templates.skill import library, skill

STEPS_ABOVE = 0.135
"""A biped needs a step to stand a push of more than about this share of its natural speed."""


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
    passed_on=["Hopper-v5", "Unitree G1"],
)
def stand(r: Recipe) -> None:
    """Its parts move at 0.05 V or less, within 25° of upright and above 0.75 H. It has 2 s to settle, and
    may move more under pushes. A biped steps in place under those above 0.135 V."""
    robot, skills = r.robot, library()
    r.require(
        not r.take("idle") or (robot.freedoms and not r.lying),
        "has no stance to rest in: say what it should do",
    )
    if "poles" in robot.roles or r.lying:
        return skills["get_up" if r.lying else "balance_poles"].write(r)
    r.require(robot.feet or (robot.swims and r.has("still", "in_place")), "has no legs to stand on")
    if r.body.tippiness and len(robot.feet) == 2 and r.push > STEPS_ABOVE * r.body.speed:
        return _keep_stepping(r)
    r.doing.append("stand still" if robot.feet else "hold still")
    r.idle_passes = True
    r.lasts(10.0 if r.push else 6.0 if r.first else 3.0, stance.SETTLE)
    stance.hold_still(r, stance.SETTLE)
    if robot.feet:
        stance.stand_tall(r, stance.SETTLE)
        stance.keep_stance(r)
        stance.stay_in_place(r, weight=0.5, settle=stance.SETTLE, asked=False)
    return None


def _keep_stepping(r: Recipe) -> None:
    """A policy that is already stepping learns to catch itself. One that stands never finds the step."""
    r.require(
        not r.has("still"),
        f"has to step to stand pushes of {r.push:g} m/s: name gentler ones, or drop 'still'",
    )
    r.doing.append("stay on its feet, stepping in place")
    r.accept("in_place", "steadily", "endless")
    r.lasts(10.0, stance.SETTLE)
    gait.step_with_every_foot(r, going := locomotion.Travel(0, 0, {"start": stance.SETTLE}))
    gait.keep_rhythm(r, going, beats=2.9, firmness=1.7, lift=0.06)
    r.ppo |= {"gamma": 0.975, "gae_lambda": 0.85, "log_std_init": -2.0}
    stance.stand_tall(r, stance.SETTLE)
    stance.keep_stance(r)
    r.term("balance", 1.5, lambda s: terms.balanced(s))
    r.term("in_place", 0.5, lambda s: terms.near(terms.drift(s), 0, 0.3))
    r.term("facing", 1.0, lambda s: terms.near(s.root_ang_vel[:, 2], 0, 0.5))
    fields = {"at_least": -0.15, "at_most": 0.15, "unit": "rad/s", "scale": 1.0}
    r.demand("facing", "Turns at {} on average.", "turn_rate", "facing", **fields)
    most = rough(1.5 * r.robot.size)
    r.demand(
        "in_place",
        "Is carried {} from where it stood.",
        "drift",
        "in_place",
        at_most=most,
        unit="m",
        scale=3 * most,
    )
