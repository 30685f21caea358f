from p2p.reward_templates.motions import arm, handling
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "push/move/slide/nudge/shove/get/displace/drive/steer/guide *thing, "
    "push/slide/nudge/shove *thing (over/across) to/onto/toward/towards/against *place, "
    "push/slide/nudge/shove it, "
    "object/cylinder/puck (end_up) on/at/onto target/goal",
    descriptions="""
    The object starts on the table, and the target is a red spot.
    It moves its arm and hand around and up against, next to and behind the object, approaches it, and makes
    contact with it.
    Its arm pushes and slides the object along across the table, over toward and onto the target spot, and
    leaves it there.
    """
    + arm.DESCRIPTIONS,
    examples=["push the object to the goal"],
    absorbs=["stand"],
    parameters=("thing", "place", "pace"),
    passed_on=["Pusher-v5"],
)
def push(r: Recipe) -> None:
    """The object is within 0.09 L of the goal for the last 0.3 s. With a gripper it is never lifted, and lies
    within 0.75 of its own thickness for the last second."""
    handling.slide(r, handling.the_object(r, "push"))
