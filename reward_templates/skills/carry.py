from p2p.envs.robot import FLOOR
from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions import handling
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    "carry/bring/take/transport/lift/raise/hold *thing (up/over) to/toward/towards/above/over/at *place, "
    "move *thing over/above *place",
    descriptions=handling.TAKING_HOLD
    + "It lifts it up off the floor, carries and moves it across in the air, and holds it there in its hand. "
    + handling.NEVER,
    examples=["carry the cube to the target"],
    parameters=("thing", "place", "pace"),
    absorbs=["stand", "reach", "grasp", "lift"],
    passed_on=["Panda"],
)
def carry(r: Recipe) -> None:
    """The object is held for most of its way. For the last second it is held at the target, or above one
    that is on the floor."""
    part = handling.the_object(r, "carry")
    if "grippers" not in r.robot.roles:
        return handling.slide(r, part)
    place = handling.the_place(r, part)
    r.require(place != FLOOR, f"can carry {part} to a target, or put it down")
    above = not handling.in_the_air(r, part, place)
    r.doing.append(f"carry {part} to {place} and hold it {'above it' if above else 'there'}")
    handling.take_hold(r, part, "carry")
    handling.allow(r, 2 * handling.SECONDS - 1)
    way = handling.bring(r, part, place, above * 1.5 * max(r.robot.part(part).sides), level=above)
    handling.holds(r, part)
    handling.comes_to_rest(r, part)
    r.term(
        "steady",
        1.5,
        lambda s: (
            terms.holding(s, part)
            * terms.near(way(s).norm(dim=1), 0, 0.03 * r.robot.size)
            * terms.near(s.vel(part).norm(dim=1), 0, 0.1)
        ),
    )
    r.grasp = {"part": part, "to": place}
    return None
