from p2p.reward_templates.motions import floor, gesture
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "(high/front) plank",
    descriptions=floor.DESCENDING
    + """
    It plants its hands on the floor under its shoulders, and extends its legs out straight back behind its
    body.
    It bears and supports its weight on its arms, hands, forearms, toes and feet, in firm contact with the
    floor.
    Its head, shoulders, back, hips, knees, legs and heels are aligned in a straight, rigid line, near
    horizontal.
    Its belly, hips and knees are up, clear off the floor.
    It faces down, and braces and stabilises its core, and its hip and torso joints, to hold the body up off
    the floor.
    Never let its hips, waist, back or knees sag, bend, drop or touch the floor.
    """,
    examples=["hold a plank"],
    passed_on=["Robotis OP3"],
)
def plank(r: Recipe) -> None:
    """Face down and still on its arms and feet, with the legs stretched out and nothing else on the floor."""
    settle = gesture.hold(r, *floor.onto_hands(r), floor.on_hands_and_feet(r, 0.9))
    r.doing.append("hold a plank")
    floor.keep_plank(r, settle)
