from p2p.reward_templates.motions import floor
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    {"roll/flip/turn/tip (itself/yourself) over, turn upside down": {}},
    descriptions=floor.DESCENDING
    + """
    It tips, rolls and rotates its whole body over, from its back or front onto its side, about its long axis,
    and upside down like a dog.
    It lies there, and rests inverted on the floor with its legs and feet pointing up in the air.
    Never get up or stand.
    """,
    examples=["roll over onto your back"],
    absorbs=["lie_down"],
    parameters=("lying_on",),
    passed_on=["HalfCheetah-v5"],
)
def roll_over(r: Recipe) -> None:
    """Ends lying still on its back, or on its front if it was on its back."""
    floor.lie_on(r, r.take("lying_on", "front" if r.lying == "back" else "back"))
