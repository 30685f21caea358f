"""How what a person did differs from what the policy would have done from the same state."""

import numpy as np

from p2p.console.outcomes import furthest_joints, outcomes
from p2p.console.policies import Mind
from p2p.envs.rollout import action_bounds
from p2p.envs.simulator import Simulator
from p2p.envs.trajectory import Episode
from p2p.runner.recording import Frame, Recording, actuator_names, read_frame
from p2p.store.episodes import Contrast, Segment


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
    joints = furthest_joints(mine, its.joint_pos[-1])
    return [
        Contrast(name=figure.name, unit=figure.unit, person=figure.value, policy=other.value)
        for figure, other in zip(outcomes(mine, joints), outcomes(its, joints), strict=True)
    ]
