"""The objects and places of a scene, by the words that people have for them."""

import re
from contextlib import suppress

from p2p.envs.robot import FLOOR, Robot
from p2p.reward_templates.goal import Refusal

ANY = ("object", "item", "thing", "part", "load")
KINDS = (
    ("cube", "box", "block", "brick", "die", "dice"),
    ("ball", "sphere"),
    ("cylinder", "puck", "disc", "can"),
    ("mug", "cup"),
    ("peg", "pen", "stick"),
)
SLIDING, HINGED = ("drawer", "cabinet", "slider"), ("door", "lid", "cabinet", "hatch")
TARGETS = ("target", "goal", "marker", "spot", "dot", "pad")
SURFACES = ("floor", "ground", "table")
COLOURS = ("red", "green", "blue", "yellow", "orange", "purple", "white", "black", "grey", "gray")
ADJECTIVES = (*COLOURS, "small", "little", "big", "large", "left", "right", "top", "bottom", "upper", "lower")


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def phrases(robot: Robot | None) -> tuple[str, str]:
    """Patterns for an object and for a place. "It" is an object only where a hand could have taken one."""
    own = ["[ _/-]?".join(words_of(name)) for name in _solid(robot) if words_of(name)] if robot else []
    own += [word for name in _solid(robot) for word in words_of(name)[-1:] if word.isalpha()] if robot else []
    nouns = sorted(
        {*ANY, *(word for kind in KINDS for word in kind), *SLIDING, *HINGED, *own},
        key=lambda n: (-len(n), n),
    )
    described = rf"(?:(?:that|this) )?(?:(?:{'|'.join(ADJECTIVES)}|random|marked) ){{0,2}}"
    thing = rf"{described}(?:{'|'.join(nouns)})"
    it = "|it" * bool(robot and "grippers" in robot.roles and robot.objects)
    return thing + it, rf"{thing}|{described}(?:{'|'.join((*TARGETS, *SURFACES))})(?: position| location)?"


def _solid(robot: Robot) -> list[str]:
    """The bodies of objects, less any target."""
    bodies = (part for part in robot.parts if part.kind == "body" and part.name in robot.objects)
    return [p.name for p in bodies if p.collides and p.name not in robot.roles.get("target", ())]


def object_named(robot: Robot, phrase: str) -> str:
    """The part that a person means by "cube", "the red block" or "drawer"."""
    said, solid = [word for word in words_of(phrase) if word not in ("that", "this")], _solid(robot)
    names = {name: words_of(name) for name in solid}
    if exact := [name for name in solid if "".join(names[name]) == "".join(said)]:
        return exact[0]
    noun, kind = said[-1], next((kind for kind in KINDS if said[-1] in kind), (said[-1],))
    moving = [name for name in solid if name in (*robot.loose, *robot.roles.get("load", ()))]
    jointed = {j.moves: j.kind for j in robot.object_joints if j.moves in solid and j.moves not in moving}
    found = (
        [name for name in solid if noun in names[name]]
        or [name for name in solid if {*kind} & {*names[name]}]
        or [name for name, joint in jointed.items() if noun in (SLIDING if joint == "slide" else HINGED)]
        or [
            name
            for name in moving
            if noun in ANY or (noun not in SLIDING + HINGED and {*ANY} & {*names[name]})
        ]
        or [name for name in jointed if noun in ANY]
    )
    # A drawer's handle may bear the drawer's name too.
    found = [name for name in found if robot.thing_of(name) not in {*found} - {name}]
    for adjective in (word for word in said if word in ADJECTIVES):
        # Only a name tells a colour. One that tells another rules its object out.
        unnamed = [name for name in found if not (adjective in COLOURS and {*COLOURS} & {*names[name]})]
        found = [name for name in found if adjective in names[name]] or unnamed
    if not found:
        only = f", only {', '.join(solid)}" if solid else ", nor any other"
        raise Refusal(f'{robot.id} has no object called "{phrase}"{only}.')
    if len(found) > 1:
        raise Refusal(f'"{phrase}" could be {" or ".join(found)}. Name one.')
    return found[0]


def is_only_object(robot: Robot | None, phrase: str) -> bool:
    if not robot or len({*robot.loose, *(joint.moves for joint in robot.object_joints)}) != 1:
        return False
    with suppress(Refusal):
        return object_named(robot, phrase) == object_named(robot, "object")
    return False


def handle_of(robot: Robot, name: str) -> str:
    """The part of a drawer or a door that is named as its handle, or else the whole."""
    own = (part for part in robot.objects if robot.thing_of(part) == robot.thing_of(name))
    return next((part for part in own if {"handle", "knob"} & {*words_of(part)}), name)


def place_named(robot: Robot, phrase: str) -> str:
    """A target, an object, or `FLOOR`."""
    said = words_of(phrase)
    if any(said[-1] in words_of(name) for name in _solid(robot)) or not {*said} & {*TARGETS, *SURFACES}:
        return object_named(robot, phrase)
    if {*said} & {*SURFACES}:
        return FLOOR
    if "target" not in robot.roles:
        raise Refusal(
            f'{robot.id} has no target. Add a body named "target" to its scene, or name one in [roles].'
        )
    return robot.roles["target"][0]
