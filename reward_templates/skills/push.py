from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions import arm
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "push/move/slide/nudge/shove/get/displace/drive/steer/guide (red/white/that) "
    "object/cylinder/puck/block/part, push/slide/nudge/shove it, "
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
    parameters=("pace",),
    passed_on=["Pusher-v5"],
)
def push(r: Recipe) -> None:
    """The object is within 0.09 L of the goal for the last 0.3 s."""
    roles = r.robot.roles
    r.require("load" in roles, "has no object to push")
    r.doing.append(f"push {roles['load'][0]} onto {roles['target'][0]} and leave it there")
    r.term("approach", 0.5, lambda s: terms.near(terms.distance(s, "tip", "load"), 0, 0.2 * r.robot.size))
    arm.bring(r, "load", "target")
