from p2p.reward_templates.motions import floor
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "lie/lay/lying (down) (flat), get/go down on/onto floor/ground, play dead",
    descriptions=floor.DESCENDING
    + """
    It lies flat and horizontal, and rests and waits there, with its whole body stretched out on the floor.
    Its legs, arms, back and head rest on the floor.
    Never rise, get up or stand.
    """,
    examples=["lie down", "lie down on your back"],
    parameters=("lying_on",),
    passed_on=["Walker2d-v5"],
)
def lie_down(r: Recipe) -> None:
    """Ends still, with the trunk on the floor and the chest below 0.3 H.

    It may topple there unless asked "softly".
    """
    r.require(r.has("lying_on") or not (r.lying and r.first), "is on the floor already")
    floor.lie_on(r, r.take("lying_on"))
