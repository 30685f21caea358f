from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions import handling
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "grasp/grab/grip/hold/pinch/clasp/take (hold_of/onto/on_to) *thing",
    descriptions=handling.TAKING_HOLD + "It holds it there in its hand. " + handling.NEVER,
    examples=["grasp the cube"],
    parameters=("thing", "pace"),
    absorbs=["stand", "reach"],
    passed_on=["Panda"],
)
def grasp(r: Recipe) -> None:
    """The object is squeezed between the fingers for the last second. It may stay on the floor."""
    part = handling.the_object(r, "grasp")
    r.doing.append(f"close its hand on {part} and keep hold of it")
    handling.take_hold(r, part, "grasp")
    handling.allow(r, handling.SECONDS)
    r.accept("endless")
    claim, fields = (
        f"Ends with {part} squeezed between its fingers.",
        {"args": {"part": part}, "start": -r.held},
    )
    r.demand("grips", claim, "gripped", "grip", at_least=handling.LEAST_SHARE, weight=3, **fields)
    handling.never_throws(r, part)
    handling.comes_to_rest(r, part)
    r.term("steady", 1.0, lambda s: terms.gripped(s, part) * terms.near(s.vel(part).norm(dim=1), 0, 0.05))
    r.grasp = {"part": part, "to": round(r.robot.part(part).thickness, 2)}
    r.until(lambda s: terms.gripped(s, part), "gripped", args={"part": part}, at_least=1.0, hold=0.3)
