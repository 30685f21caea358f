from p2p.reward_templates.motions import floor, gesture, stance
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    {"(bodyweight/air) squat (down), knee bend": {}, "do/perform a (deep/full) squat": {"usual_count": 1}},
    descriptions=gesture.STANDING
    + """
    It bends its knees, hips and legs deeply, and crouches to lower its body, going down low.
    It lowers and sinks its hips and body down toward the floor, until the thighs are about level and parallel
    with it.
    It comes and pushes back up, extends and straightens its legs, and rises to return to a tall stand at full
    height.
    """,
    examples=["do 5 squats"],
    parameters=gesture.COUNTED,
    redirect=lambda options: None if options.keys() & {"count", "usual_count", "plural"} else "crouch",
    passed_on=["Walker2d-v5"],
)
def squats(r: Recipe) -> None:
    """The torso goes from above 0.9 H to below 0.8 H and back, with only the feet on the floor."""
    r.require(r.robot.feet, "has no legs to squat on")
    r.require_standing()
    height = r.body.height
    start = gesture.repeat(
        r, "squats", [{"on": "feet"}], floor.squatting(r, 0.7), 6, "height", (0.98 * height, 0.72 * height)
    )
    stance.only_on_feet(r, start)
    stance.stay_in_place(r, weight=0.3)
