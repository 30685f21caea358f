from p2p.envs.robot import FLOOR
from p2p.reward_templates.inline import StagedState, Tensor, terms
from p2p.reward_templates.motions import handling
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill


@skill(
    {
        "move/relocate *thing (over) to/onto *place, "
        "put/place/set/stack/lay/deposit (down) *thing (down) on/onto/at/to/on_top_of *place, "
        "pick and place *thing (down) on/onto/at *place, pick and place *thing, "
        "pick and place": {},
        "put/set/lay *thing (back) down, put/set down *thing, put *thing back": {"place": "floor"},
    },
    descriptions=handling.TAKING_HOLD
    + """
    It lifts it up off the floor, and carries and moves it across in the air, over to the target.
    It lowers it and sets it down on the target, opens its fingers and gripper, releases it and lets it go,
    moves its arm away and leaves it there.
    """
    + handling.NEVER,
    examples=["put the cube on the target", "pick up the cube and place it on the target"],
    parameters=("thing", "place", "pace"),
    absorbs=["stand", "reach", "grasp", "lift", "carry"],
    passed_on=["Panda"],
)
def place(r: Recipe) -> None:
    """The object is held for most of its way, and never thrown. For the last second it lies still at the
    target, within 0.75 of its own thickness, and the robot does not touch it."""
    part = handling.the_object(r, "put down")
    if "grippers" not in r.robot.roles:
        return handling.slide(r, part)
    onto, size = handling.the_place(r, part), r.robot.size
    r.require(
        onto != FLOOR or r.course.holding, f"has {part} on the floor already: ask it to pick that up first"
    )
    r.doing.append(f"put {part} down" + f" on {onto}" * (onto != FLOOR) + " and let go of it")
    handling.take_hold(r, part, "put down")
    handling.allow(r, handling.SECONDS if r.course.holding else 2 * handling.SECONDS)
    r.course.holding = False
    if onto == FLOOR:
        close = handling.near_enough(r, part)
        r.term("closer", 3.0, lambda s: terms.near(terms.raised(s, part), 0, 0.08 * size))

        def there(s: StagedState) -> Tensor:
            return terms.near(terms.raised(s, part), 0, close / 2)
    else:
        r.require(
            not handling.in_the_air(r, part, onto), f"has {onto} in the air: ask it to carry {part} there"
        )
        way = handling.bring(r, part, onto, 0.0, level=True)
        close = min(r.demands["arrives"].bounds.most or size, handling.near_enough(r, part))

        def there(s: StagedState) -> Tensor:
            return terms.near((way(s).norm(dim=1) / (0.7 * close)).square(), 0, 1)

    fields = {"args": {"part": part}, "start": -r.held, "at_least": handling.LEAST_SHARE}
    r.demand(
        "let_go", f"Ends with {part} set down, and untouched by the robot.", "set_down", "let_go", **fields
    )
    if onto != FLOOR and r.robot.thing_of(onto):
        fields["args"] = {"parts": part, "on": r.robot.thing_of(onto)}
        r.demand("on_top", f"Ends with {part} resting on {onto}.", "touching", "let_go", **fields)
    handling.never_throws(r, part)
    handling.comes_to_rest(r, part)
    # At the target, nothing may pay for keeping hold, and each step toward letting go must pay more.
    r.only_while(lambda s: (1 - there(s)).abs(), "grip", "close", "aloft")
    wide = 2 * r.robot.part(part).thickness
    r.term("there", 3.5, there)
    r.term("open", 3.0, lambda s: there(s) * (terms.aperture(s, part) / wide).clamp(max=1))
    r.term("let_go", 1.5, lambda s: there(s) * terms.resting(s, part) * (2 - s.touched(part).float()))
    r.term("steady", 1.0, lambda s: there(s) * terms.near(s.vel(part).norm(dim=1), 0, 0.05))
    r.grasp = {"part": part, "to": 0.0 if onto == FLOOR else onto, "release": True}
    return None
