"""What follows from a robot's tree of parts: the joints that move each, and its left-right symmetry."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from p2p.envs.robot import Part, Robot

ACROSS = np.array([1, -1, 1])
SAME_PLACE = 0.02
"""As a share of the robot's size."""


def chain(robot: "Robot", part: int) -> list[int]:
    """The columns of the joints between the root and a part."""
    lineage = robot.lineage(robot.parts[part].name)
    return [column for column, joint in enumerate(robot.joints) if joint.moves in lineage]


def twin_parts(robot: "Robot") -> dict[str, str]:
    """Each part's mirror image, by place and not by name. One in the middle is its own; some have none."""
    own = [part for part in robot.parts if part.name not in robot.objects]
    middle, twins = np.array([0, own[0].home[1], 0]), {"": ""}

    def gap(part: "Part", other: "Part") -> float:
        return float(np.abs((part.home - middle) * ACROSS + middle - other.home).max())

    joints = Counter(joint.moves for joint in robot.joints)
    for part in sorted(own, key=lambda part: part.kind != "body"):
        alike = [
            other
            for other in own
            if (other.kind, other.parent, joints[other.name])
            == (part.kind, twins.get(part.parent), joints[part.name])
            and other.name not in twins
            and gap(part, other) < SAME_PLACE * robot.size
        ]
        # A planar robot's two legs are in one place, so a limb prefers another to itself.
        alike.sort(key=lambda other: ((other is part) == bool(joints[part.name]), gap(part, other)))
        if alike and part.name not in twins:
            twins |= {part.name: alike[0].name, alike[0].name: part.name}
    return {name: twin for name, twin in twins.items() if name}


def twin_joints(robot: "Robot") -> dict[int, tuple[int, int]]:
    """By column: a joint's mirror image, and the sign with which that copies a move from standing."""
    parts, twins = twin_parts(robot), {}
    for column, joint in enumerate(robot.joints):
        axis = np.array(joint.axis) * (-ACROSS if joint.kind == "hinge" else ACROSS)
        fits = {
            index: float(axis @ other.axis)
            for index, other in enumerate(robot.joints)
            if other.moves == parts.get(joint.moves) and other.kind == joint.kind
        }
        best = max(fits, key=lambda index: abs(fits[index]), default=None)
        if best is not None and abs(fits[best]) > 0.9:
            twins[column] = (best, 1 if fits[best] > 0 else -1)
    return twins
