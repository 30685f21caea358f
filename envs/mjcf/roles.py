"""The roles that a scene's shape and names suggest: hands, tips, targets, loads and poles."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import mujoco
import numpy as np

from p2p.envs.hands import grasp_point, hand_roles, hands_of
from p2p.envs.mjcf.anatomy import TARGET_WORDS, TIP_WORDS, MjcfAnatomy
from p2p.envs.mjcf.scene import words
from p2p.envs.robot import Robot

GRASP_POINT = "grasp_point"


def task_roles(
    robot: Robot, driven: Sequence[str], given: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """With those `given`. `driven` are the joints that have a motor."""
    roles = hand_roles(robot, given) | {role: list(names) for role, names in given.items()}
    if robot.freedoms:
        return roles
    own = [part.name for part in robot.parts if part.name not in robot.objects]
    targets = [name for name in robot.objects if TARGET_WORDS & set(words(name))]
    loads = roles.get("load") or [name for name in robot.loose if name not in targets]
    points = [point for hand in hands_of(with_roles(robot, roles)) if (point := grasp_point(robot, hand))]
    tips = (
        sorted(points, key=lambda point: math.dist(robot.part(point).home, robot.part(loads[0]).home))
        if loads
        else [*points]
    )
    tips += [name for word in TIP_WORDS for name in own if [word] == words(name)]
    tips += [name for word in TIP_WORDS for name in own if word in words(name)]
    swinging = (j for j in robot.joints if j.name not in driven and j.kind == "hinge" and not j.limits)
    if not (poles := [joint.moves for joint in swinging]):
        tips.append(max(robot.roles["whole_body"], key=lambda body: len(robot.lineage(body))))
    found = {
        "tip": tips[:1],
        "target": targets[:1],
        "load": loads[:1],
        "poles": poles,
        "grasp_points": points,
    }
    return found | roles


def driven_names(anatomy: MjcfAnatomy) -> list[str]:
    return [anatomy.model.joint(joint).name for joint in anatomy.driven]


def with_roles(robot: Robot, roles: Mapping[str, Sequence[str]]) -> Robot:
    """An empty one takes a role away."""
    merged = robot.roles | {role: tuple(names) for role, names in roles.items()}
    return replace(robot, roles={role: names for role, names in merged.items() if names})


def add_grasp_points(spec: mujoco.MjSpec, anatomy: MjcfAnatomy, robot: Robot) -> None:
    """Gives each hand that lacks one a site between its fingertips."""
    hands = hands_of(robot)
    for number, hand in enumerate(hands, 1):
        if not grasp_point(robot, hand):
            palm = anatomy.home.body(anatomy.pieces[robot.index(hand.palm)[0]].body)
            place = (hand.centre - palm.xpos) @ np.reshape(palm.xmat, (3, 3))
            name = GRASP_POINT + f"_{number}" * (len(hands) > 1)
            spec.body(palm.name).add_site(name=name, pos=place, group=5)
