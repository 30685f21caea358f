import math

from p2p.envs.hands import hand_at
from p2p.reward_templates.inline import StagedState, Tensor, terms
from p2p.reward_templates.motions import handling
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill

TOLERANCE, MOST_TILT = 15.0, 45.0
"""In degrees."""


@skill(
    "turn/rotate/spin/twist/reorient/twirl/swivel/yaw *thing "
    "(in_hand/within_hand/in_palm/on_palm/with_fingers)",
    descriptions="""
    The object starts in the hand, and lies on the palm.
    It moves its fingers, fingertips and thumb, and turns the object about the vertical z axis,
    and holds it there in its hand.
    """
    + handling.NEVER,
    examples=["turn the cube 90 degrees in the hand", "rotate the cube 45 degrees clockwise"],
    parameters=("thing", "angle", "direction", "rotary", "pace"),
    absorbs=["stand", "grasp"],
    passed_on=["LEAP hand"],
)
def turn_in_hand(r: Recipe) -> None:
    """The object turns about the vertical, 90° to the left unless stated, to within 15°. It never leaves the
    hand or touches anything else, and ends at rest and the same way up."""
    robot, part = r.robot, handling.the_object(r, "turn")
    handling.require_hand(r, part, "turn")
    hand, way = hand_at(robot, part), r.take("rotary") or r.take("direction", "left")
    r.require(way in ("left", "right"), f"can turn {part} left or right")
    in_hand = math.dist(robot.part(part).home, robot.part(hand.palm).home) < hand.reach
    r.require(
        in_hand or r.course.holding, f"does not start with {part} in its hand: ask it to pick that up first"
    )
    angle = r.take("angle", math.pi / 2)
    r.require(math.radians(20) <= angle <= 2 * math.tau, f"can be asked to turn {part} by 20° to 720°")
    degrees, slack = (
        math.degrees(angle) * (1 if way == "left" else -1),
        min(TOLERANCE, math.degrees(angle) / 4),
    )
    r.doing.append(f"turn {part} {abs(degrees):.0f}° to the {way} in its hand")
    handling.allow(r, 2 + angle)
    fields = {"args": {"part": part}, "unit": "°", "scale": abs(degrees), "weight": 4, "meets": ["angle"]}
    claim = f"Turns {part} about the vertical by {{}}."
    turn = r.demand(
        "turned",
        claim,
        "object_turn",
        "turn",
        "there",
        at_least=degrees - slack,
        at_most=degrees + slack,
        **fields,
    )
    goal = r.param("goal_angle", math.radians(turn.aim(degrees)))
    fields = {"args": {"part": part}, "at_most": 0.0, "scale": 0.5, "weight": 2}
    r.demand("not_dropped", f"Never drops {part}.", "dropped", "in_hand", **fields)
    fields = {"args": {"parts": part, "stat": "max"}, "start": -r.held, "unit": "°"}
    r.demand("level", f"Ends with {part} tilted by {{}}.", "tilt", "level", at_most=MOST_TILT, **fields)
    handling.comes_to_rest(r, part)

    def turned(s: StagedState) -> Tensor:
        return terms.spun(s, s.stage_mem, part)

    r.term("turn", 3.0, lambda s: terms.toward(turned(s), goal))
    r.term("there", 1.5, lambda s: terms.near(turned(s), goal, 0.15))
    r.term(
        "steady",
        2.0,
        lambda s: terms.near(turned(s), goal, 0.2) * terms.near(s.vel(part).norm(dim=1), 0, 0.03),
    )
    r.term("in_hand", 1.0, lambda s: ~terms.dropped(s, part))
    r.term("level", 0.5, lambda s: terms.near(s.tilt(part), 0, 0.6))
    r.fails(lambda s: terms.dropped(s, part))
    r.observe("turned", turned)
    r.observe("orientation", lambda s: terms.orientation(s, part))
    r.steady = False
