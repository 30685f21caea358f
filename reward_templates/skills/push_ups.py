import math

from p2p.reward_templates.motions import floor, gesture
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "push/press up",
    descriptions=floor.DESCENDING
    + """
    It starts in a plank, on its hands and toes on the floor, with its head, shoulders, back, hips, legs and
    heels in a straight line.
    It bends its elbows and arms, and lowers its chest down near the floor.
    It pushes back up, and extends its arms straight again.
    Never let its hips or knees sag, drop or touch the floor.
    """,
    examples=["do 3 push-ups"],
    parameters=gesture.COUNTED,
    passed_on=["Robotis OP3"],
)
def push_ups(r: Recipe) -> None:
    """In a plank, the chest sinks by a fifth of the arms' length or more, and rises again."""
    poses, arm = [*floor.onto_hands(r), floor.on_hands_and_feet(r, 0.9)], r.body.arms[0]
    hand = r.body.part(arm.end)  # an arm's length ends at its centre
    length = arm.length + (math.dist(hand.ends[:3], hand.ends[3:]) + hand.thickness) / 2
    start = gesture.repeat(
        r,
        "push_ups",
        poses,
        floor.on_hands_and_feet(r, 0.4),
        6,
        "height",
        (0.9 * length, 0.4 * length),
        a=r.body.chest,
    )
    floor.keep_plank(r, start)
