"""What `--deployable` adds to a robot's `Setup`: its sensors, its motors' limits and randomisation."""

import math
from dataclasses import replace

from p2p.envs.conditions import Randomisation
from p2p.envs.errors import EnvError
from p2p.envs.mjcf.anatomy import MjcfAnatomy
from p2p.envs.mjcf.controls import linear_controls
from p2p.envs.mjcf.overrides import Overrides
from p2p.envs.mjcf.scene import JOINT
from p2p.envs.mjcf.servos import SLIDE_UNIT, by_joint
from p2p.envs.mjcf.setup import Setup
from p2p.envs.robot import DOUBT
from p2p.envs.sensors import IMU, JOINTS

USUAL = Randomisation(mass=(0.9, 1.15), friction=(0.5, 1.25), gains=(0.85, 1.15), delay=0.02, noise=1.0)
COM_SHARE = 0.02
"""Of the robot's size."""
PUSH_SHARE, MOST_PUSH = {True: 0.3, False: 0.1}, 0.5
"""Of the speed at which its size walks, with more than two feet and with fewer; and in m/s."""
MAX_SPEED = 20.0
"""In rad/s, for a joint that states none. The motors of legged robots reach 20 to 30."""


def usual_randomisation(anatomy: MjcfAnatomy) -> Randomisation:
    if not anatomy.feet:
        return USUAL
    push = PUSH_SHARE[len(anatomy.feet) > 2] * math.sqrt(9.81 * anatomy.standing_height())
    return replace(USUAL, com=round(COM_SHARE * anatomy.size(), 3), push=round(min(push, MOST_PUSH), 1))


def made_deployable(setup: Setup, anatomy: MjcfAnatomy, asked: Overrides, speeds: dict[str, float]) -> Setup:
    """`speeds` are the limits that the robot's file states, by joint."""
    model, notes = anatomy.model, list(setup.notes)
    if asked.deploy.height_scan and not anatomy.terrain:
        raise EnvError("deploy.height_scan is set, but the ground is level. Add --terrain, or remove it.")
    driven = {model.joint(j).name: j for j in anatomy.joints if j in anatomy.driven}
    speeds = speeds | by_joint(asked.deploy.max_speed, list(driven))
    if driven.keys() - speeds.keys():
        notes.append(
            f"Joints with no stated speed limit are held to {MAX_SPEED:g} rad/s; deploy.max_speed sets it."
        )
    if passive := [model.joint(j).name for j in anatomy.joints if j not in anatomy.driven]:
        notes.append(f"{DOUBT} the policy needs an encoder on {', '.join(passive)}, which no motor drives.")
    if anatomy.objects:
        notes.append(f"{DOUBT} the policy cannot sense the scene's objects, and knows only where they start.")
    units = {name: SLIDE_UNIT if model.jnt_type[j] == JOINT.mjJNT_SLIDE else 1 for name, j in driven.items()}
    return replace(
        setup,
        controls=linear_controls(model, setup.controls, bool(anatomy.feet), asked.action_scale),
        sensors=[*IMU * bool(anatomy.freedoms), *JOINTS, *["height_scan"] * asked.deploy.height_scan],
        history=asked.deploy.history,
        max_speeds={name: speeds.get(name, MAX_SPEED * unit) for name, unit in units.items()},
        notes=notes,
    )
