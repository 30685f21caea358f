from p2p.reward_templates.motions import floor, gesture
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    {"situp, crunch": {}, "sit ups": {"plural": True}},
    descriptions="""
    It lies flat on its back on the floor.
    It curls up, lifts and raises its upper body, chest and shoulders up off the floor toward its knees, and
    sits up.
    It lowers them back down to the floor, and lies back flat again.
    Its hips and legs rest on the floor.
    """,
    examples=["do 3 sit-ups"],
    parameters=gesture.COUNTED,
    passed_on=["HumanoidStandup-v5"],
)
def sit_ups(r: Recipe) -> None:
    """From lying, the chest comes to within 45° of upright and goes back down, with the hips on the floor."""
    floor.require_erect(r)
    body = r.body
    poses = [*floor.onto_back(r), {"pitch": -90}]
    start = gesture.repeat(r, "sit_ups", poses, floor.sitting(r, -20), 7, "tilt", (90, 25), a=body.chest)
    floor.rest_on(r, start, seat=[body.hips, *(leg.upper for leg in body.legs)])
