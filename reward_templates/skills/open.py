from p2p.envs.hands import travel_of
from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions import handling
from p2p.reward_templates.objects import handle_of
from p2p.reward_templates.recipe import Recipe
from p2p.reward_templates.skill import skill

OPENING = "open (up) *thing (up), pull/tug/slide/swing *thing open/out, pull/tug/slide/swing open/out *thing"
OPEN, SHUT = 0.6, 0.05
"""Shares of the joint's travel."""


@skill(
    {
        OPENING: {},
        ", ".join(f"{name} fully/completely/wide/all_the_way" for name in OPENING.split(","))
        + ", fully/completely open *thing": {"share": 1.0},
        ", ".join(f"{name} (about/roughly) halfway/half_way" for name in OPENING.split(",")): {"share": 0.5},
        "close/shut *thing, push/slide/swing *thing shut/closed": {"shut": True},
    },
    descriptions="""
    It moves its arm, hand and gripper toward the object and its handle, and reaches it.
    It grips, grasps, grabs or hooks it.
    It pulls, pushes, slides or swings it out and open, or in and shut, and leaves it there.
    """,
    examples=["open the drawer", "open the drawer 20 cm", "open the door"],
    parameters=("thing", "shut", "share", "distance", "angle", "pace"),
    absorbs=["stand", "reach", "grasp"],
    passed_on=["Panda"],
)
def open_up(r: Recipe) -> None:
    """For the last second the drawer or door is open by 60% of its travel or more, or as far as stated. Shut
    is 5% or less."""
    robot, shut, part = r.robot, r.take("shut"), handling.the_object(r, "open")
    handling.require_hand(r, part, "open", loose=False)
    r.require(
        any(j.moves in robot.lineage(part) and j.limits for j in robot.object_joints),
        f"cannot open or shut {part}, which has no hinge or slide with a range",
    )
    joint, (closed, opened) = robot.joint_of(part), travel_of(robot, part)
    travel, unit = abs(opened - closed), "m" if joint.kind == "slide" else "rad"
    stated = None if shut else r.take("distance" if joint.kind == "slide" else "angle")
    stated = stated or travel * r.take("share", 0)
    r.require((stated or 0) <= travel, f"can open {part} by {travel:.2g} {unit} at most")
    least, most = (
        (None, SHUT)
        if shut
        else (0.9 * stated / travel, 1.1 * stated / travel + 0.02)
        if stated
        else (OPEN, None)
    )
    starts = (joint.home - closed) / (opened - closed)
    done = starts <= SHUT if shut else (least or 0) <= starts <= (most or 1)
    r.require(
        not (done and r.first), f"starts with {part} {'shut' if shut else 'open'}. Give its joint in [place]"
    )
    r.doing.append(f"{'shut' if shut else 'open'} {part}" + (f" by {stated:.2g} {unit}" if stated else ""))
    handle = handle_of(robot, part)
    handling.approach(r, handle)
    handling.allow(r, 2 * handling.SECONDS - 1)
    fields = {"args": {"part": part}, "start": -r.held, "scale": 1.0, "weight": 3, "unit": "of its travel"}
    bounds = r.demand(
        "opening",
        f"Ends with {part} open by {{}}.",
        "opening",
        "opening",
        at_least=least,
        at_most=most,
        axis="-gap",
        **fields,
    )
    aim = r.param(
        "opening_aim", min(bounds.aim(0.0 if shut else stated / travel if stated else 1.25 * OPEN), 1)
    )
    r.term("opening", 4.0, lambda s: 1 - (terms.opening(s, part) - aim).abs())
    r.term("steady", 1.5, lambda s: terms.near(terms.opening(s, part), aim, 0.06))
    r.term("grip", 0.5, lambda s: terms.gripped(s, part))
    r.observe("opening", lambda s: terms.opening(s, part))
    r.grasp, r.steady = {} if shut else {"part": handle, "to": float(aim)}, False
    low, high = bounds.least or -1.0, bounds.most or 2.0
    event = {"args": fields["args"], "at_least": bounds.least, "at_most": bounds.most, "hold": 0.2}
    r.until(
        lambda s: (terms.opening(s, part) >= low) & (terms.opening(s, part) <= high),
        "opening",
        r.held,
        **event,
    )
