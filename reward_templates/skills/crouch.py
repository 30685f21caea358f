from p2p.reward_templates.motions import floor, stance
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "crouch/crouched/duck/hunker (down) (low), stay/keep/get/remain low (to_floor/to_ground), "
    "low to/near floor/ground, hold (a/the) (deep/low) squat, squat hold, chair pose",
    descriptions="""
    It bends its knees, hips and legs deeply, and sinks down low into a squat.
    It lowers its body and hips down, so that they sit near the floor, and holds them low and waits there.
    Its feet are planted on the floor.
    Never rise, stand up, sit or collapse, or let its belly or torso rest on or touch the floor.
    """,
    examples=["crouch", "crouch for 3 seconds, then stand up", "walk forward while crouching"],
    parameters=("count", "plural"),
    group="posture",
    redirect=lambda options: "squats" if options.keys() & {"count", "plural"} else None,
    passed_on=["HalfCheetah-v5"],
)
def crouch(r: Recipe) -> None:
    """The torso is below 0.7 H and off the floor, and as still as in a stand unless it travels or turns."""
    r.accept("endless")
    if r.alone:
        r.lasts(6.0 if r.first else 3.0, stance.SETTLE)
        stance.hold_still(r, stance.SETTLE)
    stance.keep_low(r)
    if r.alone and r.body.erect:  # a tall body is safest standing, and has to be shown the way down
        pose = floor.squatting(r, 0.62)
        r.sketched(
            lambda _: [{"time": 0.2}, {"time": 1.0, **pose}, {"time": r.seconds, **pose}], planned=False
        )
    low = r.demands["low"].bounds
    r.doing.append((f"crouch below {low.most:.2f} m" if low.most else "crouch") + " and hold still" * r.alone)
