"""How what a person did differs from what the policy would have done from the same state."""

from collections.abc import Iterator

import numpy as np

from p2p.console.minds import Mind
from p2p.console.recording import Frame, Recording, actuator_names, read_frame
from p2p.envs.rollout import action_bounds
from p2p.envs.simulator import Simulator
from p2p.envs.trajectory import Episode
from p2p.store.episodes import Contrast, Segment

MOST_JOINTS = 4


def branches(sim: Simulator, policy: Mind, recording: Recording) -> list[list[Frame]]:
    """For each segment, the episode had the policy kept control through it.

    The first runs to the episode's end, so it is the episode with no takeover at all.
    """
    bounds = action_bounds(sim.robot)
    found: list[list[Frame]] = []
    for segment, snapshot in zip(recording.segments, recording.snapshots, strict=True):
        sim.restore(snapshot)
        frames = recording.frames[: segment.start + 1]
        for _ in range(segment.start, segment.end if found else recording.steps):
            action = policy.opinion(frames).action
            assert action is not None
            if sim.step(np.clip(action, *bounds).astype(np.float32)[None]).diverged[0]:
                break
            frames.append(read_frame(sim))
        found.append(frames)
    return found


def action_contrasts(recording: Recording, segment: Segment) -> list[Contrast]:
    steps = slice(segment.start, segment.end)
    given, proposed = recording.column("action")[1:][steps].mean(0), np.mean(recording.proposed[steps], 0)
    return [
        Contrast(name=name, person=person, policy=policy)
        for name, person, policy in zip(actuator_names(recording.robot), given, proposed, strict=True)
    ]


def outcome_contrasts(person: Episode, policy: Episode, segment: Segment) -> list[Contrast]:
    """Of the whole robot, and of the joints whose positions differ most."""
    mine, its = (ep.window(segment.start * ep.dt, segment.end * ep.dt) for ep in (person, policy))
    contrasts = [
        Contrast(name=name, unit=unit, person=value, policy=other)
        for (name, unit, value), (*_, other) in zip(_outcomes(mine), _outcomes(its), strict=True)
    ]
    joints, ends = person.robot.joints, (mine.joint_pos[-1], its.joint_pos[-1])
    spans = [joint.limits[1] - joint.limits[0] if joint.limits else 2 * np.pi for joint in joints]
    for index in np.argsort(-np.abs(ends[0] - ends[1]) / spans)[:MOST_JOINTS]:
        joint = joints[index]
        contrasts.append(
            Contrast(
                name=f"joint {joint.name} at the end",
                unit="rad" if joint.kind == "hinge" else "m",
                person=ends[0][index],
                policy=ends[1][index],
            )
        )
    return contrasts


def _outcomes(ep: Episode) -> Iterator[tuple[str, str, float]]:
    robot = ep.robot
    for axis, name in enumerate(("forward", "leftward")):
        if "xy"[axis] in robot.freedoms:
            yield f"mean {name} speed", "m/s", float(ep.com_pos[-1, axis] - ep.com_pos[0, axis]) / ep.seconds
    if "z" in robot.freedoms:
        yield "mean root height", "m", float(ep.root_pos[1:, 2].mean())
        yield "greatest root height", "m", float(ep.root_pos[1:, 2].max())
        yield "root height at the end", "m", float(ep.root_pos[-1, 2])
    for angle in ("roll", "pitch", "yaw"):
        if angle in robot.freedoms:
            yield f"change of {angle}", "rad", float(ep.arrays[angle][-1] - ep.arrays[angle][0])
    if robot.feet:
        yield "share of steps with a foot down", "", float(ep.touching("feet")[1:].mean())
        if rest := [p.name for p in robot.parts if p.name not in (*robot.feet, *robot.objects)]:
            yield "share of steps with another part down", "", float(ep.touched(*rest)[1:].mean())
    for name in robot.objects if "tip" in robot.roles else ():
        yield (
            f"distance from tip to {name} at the end",
            "m",
            float(np.linalg.norm((ep.pos("tip") - ep.pos(name))[-1])),
        )
    yield "mean squared action", "", float(np.square(ep.action[1:]).mean())
