from p2p.reward_templates.motions import arm, handling
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    {
        "reach/touch/tap (out) (for/to/toward/towards) (red/random/marked) target/goal/dot/marker/spot, "
        "move/bring/guide/drive/get/put/place (fingertip/tip/arm/hand/end_effector) (over) "
        "to/onto/on/toward/towards (red/random/marked) target/goal/dot/marker/spot, "
        "fingertip/tip/end_effector to/onto/on (red/random/marked) target/goal/dot/marker/spot, "
        "touch it, move/bring/guide/put/place fingertip/tip/end_effector to/onto/on it, "
        "do/perform a reach": {},
        "reach/touch/tap (out) (for/to/toward/towards) *thing": {},
    },
    descriptions=arm.DESCRIPTIONS,
    examples=["reach the target", "reach the target slowly", "touch the object"],
    absorbs=["stand"],
    parameters=("thing", "pace"),
    passed_on=["Reacher-v5"],
)
def reach(r: Recipe) -> None:
    """The tip is within 0.09 L of the target for the last 0.3 s."""
    roles = r.robot.roles
    r.require("tip" in roles, "has no arm to reach with, and no target")
    goal = handling.the_object(r, "reach") if r.has("thing") else "target"
    r.require(goal != "target" or goal in roles, "has no target to reach")
    r.doing.append(f"bring {roles['tip'][0]} to {r.robot.part(goal).name} and keep it there")
    arm.bring(r, "tip", goal)
