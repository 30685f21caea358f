from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions import handling
from p2p.reward_templates.recipe import Recipe, rough
from p2p.reward_templates.skill import skill


@skill(
    "pick_up *thing, pick *thing (up), lift/raise/hoist/fetch (up) *thing (up), "
    "get *thing up, hold *thing up, hold up *thing",
    descriptions=handling.TAKING_HOLD
    + "It lifts it up off and above the floor, and holds it there in its hand, in the air. "
    + handling.NEVER,
    examples=["pick up the cube", "lift the cube 20 cm and hold it for 3 seconds"],
    parameters=("thing", "height", "distance", "high", "up", "aloft", "pace"),
    absorbs=["stand", "reach", "grasp"],
    passed_on=["Panda"],
)
def lift(r: Recipe) -> None:
    """For the last second the object is 0.12 L up or more, squeezed between the fingers and touching nothing
    else. It is never thrown."""
    part, size = handling.the_object(r, "pick up"), r.robot.size
    asked = r.take("height") or r.take("distance") or rough((0.3 if r.take("high") else 0.12) * size)
    r.require(0.01 <= asked <= 0.8 * size, f"can lift things by 0.01 to {0.8 * size:.2f} m")
    r.accept("up", "aloft", "high")
    r.doing.append(f"pick up {part} and hold it")
    handling.take_hold(r, part, "pick up")
    handling.allow(r, handling.SECONDS + 0.5 + 2 * max(asked / size - 0.2, 0))
    fields = {
        "args": {"part": part, "stat": "min"},
        "start": -r.held,
        "unit": "m",
        "axis": "height",
        "weight": 2,
    }
    height = r.demand(
        "raised", f"Ends with {part} raised by {{}}.", "raised", "raise", at_least=asked, **fields
    )
    r.doing[-1] = r.doing[-1].replace(" and hold", f" by {height} and hold")
    aim = r.param("lift_height", height.aim(asked + max(0.2 * asked, 0.04 * size)))
    handling.holds(r, part)
    handling.comes_to_rest(r, part)
    r.term(
        "raise", 3.0, lambda s: terms.holding(s, part) * terms.toward(terms.raised(s, part), aim).clamp(min=0)
    )
    r.term(
        "steady",
        1.5,
        lambda s: (
            terms.holding(s, part)
            * terms.near(terms.raised(s, part), aim, 0.04 * size)
            * terms.near(s.vel(part).norm(dim=1), 0, 0.1)
        ),
    )
    r.grasp, least = {"part": part, "to": float(aim)}, height.least or asked
    r.until(
        lambda s: terms.raised(s, part) >= least,
        "raised",
        r.held,
        args=fields["args"],
        at_least=least,
        hold=0.2,
    )
