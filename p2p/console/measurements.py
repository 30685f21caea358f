"""Measures a saved episode: what the robot did, what the reward paid, and what each takeover changed."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from p2p.console.context import ConsoleContext
from p2p.console.episode import give_commands
from p2p.console.policies import SHOWN_ERRORS, ActorCritic
from p2p.envs.rollout import action_bounds
from p2p.envs.simulator import Simulator
from p2p.envs.trajectory import Episode, Trajectory
from p2p.runner.episodes import (
    BRANCHES,
    Frame,
    Recording,
    actuator_names,
    as_trajectory,
    read_frame,
    read_terms,
    write_terms,
)
from p2p.store.episodes import Contrast, Difference, EpisodeMeasured, EpisodeSaved, Figure, Segment
from p2p.training.results import TRAJECTORY
from p2p.workers.errors import JobFailed
from p2p.workers.replay import step_rewards

Terms = dict[str, np.ndarray]
"""(episodes, steps) each."""
MOST_JOINTS = 4
UNMEASURED = (
    "A robot senses neither its contacts nor its speed over the ground, so this episode is not scored or "
    "judged, and training does not use it."
)


def measure(ctx: ConsoleContext, saved: EpisodeSaved, run_policy: bool = True) -> EpisodeMeasured:
    """Also writes the episode's branches and reward terms into its folder. Branches need `run_policy`."""
    folder, gaps = ctx.session.episode_folder(saved.number), []
    recording, unaided = Recording.load(folder), None
    if saved.robot:
        differences = _differences(recording, None, {}, {})
        return EpisodeMeasured(number=saved.number, differences=differences, gaps=[UNMEASURED])
    try:
        unaided = _run_branches(ctx, saved, recording) if run_policy else None
    except SHOWN_ERRORS as error:
        gaps.append(f"The policy could not be run from where the takeovers began. {error}")
    person_terms: Terms = {}
    policy_terms: Terms = {}
    if reward := ctx.reward_of(saved.evaluation):
        try:
            paid = step_rewards(ctx.jobs, reward, [folder / TRAJECTORY, *[folder / BRANCHES] * bool(unaided)])
        except JobFailed as error:
            if error.kind != "code":
                raise
            gaps.append(f"The reward failed on this episode. {error}")
        else:
            person_terms, policy_terms = paid[0].terms, paid[-1].terms
            write_terms(folder, saved.dt, {name: values[0] for name, values in person_terms.items()})
    episode = recording.episode()
    return EpisodeMeasured(
        number=saved.number,
        outcomes=outcomes(episode, furthest_joints(episode, episode.joint_pos[0])),
        terms=[Figure(name=name, value=sum(values)) for name, values in read_terms(folder).items()],
        differences=_differences(recording, unaided, person_terms, policy_terms),
        gaps=gaps,
    )


def _run_branches(ctx: ConsoleContext, saved: EpisodeSaved, recording: Recording) -> Trajectory | None:
    if not recording.segments:
        return None
    with closing(ctx.renderer()) as renderer:
        policy = (
            ctx.actor_critic(
                saved.server, renderer if saved.pictures else None, saved.mapping, acts=True, values=False
            )
            if saved.server
            else ctx.trained_policy(saved.evaluation or "")
        )
        with closing(policy):
            found = branches(ctx.jobs.env.open(1, stock=True), policy, recording)
    unaided = as_trajectory(recording.robot, recording.seed, found)
    unaided.save(ctx.session.episode_folder(saved.number) / BRANCHES)
    return unaided


def _differences(
    recording: Recording, unaided: Trajectory | None, person_terms: Terms, policy_terms: Terms
) -> list[Difference]:
    episode, found = recording.episode(), []
    for index, segment in enumerate(recording.segments):
        reached, terms, steps = [], [], slice(segment.start, segment.end)
        if unaided and unaided.length[index] >= segment.end:  # or the policy's branch diverged
            reached = outcome_contrasts(episode, unaided.episode(index), segment)
            terms = [
                Contrast(
                    name=name, person=values[0, steps].sum(), policy=policy_terms[name][index, steps].sum()
                )
                for name, values in person_terms.items()
            ]
        actions = action_contrasts(recording, segment)
        found.append(Difference(segment=segment, actions=actions, outcomes=reached, terms=terms))
    return found


def branches(sim: Simulator, policy: ActorCritic, recording: Recording) -> list[list[Frame]]:
    """For each segment, the episode had the policy kept control through it.

    The first runs to the episode's end, so it is the episode with no takeover at all. Each gets the
    commands that the episode did.
    """
    bounds = action_bounds(sim.robot)
    found: list[list[Frame]] = []
    for segment, snapshot in zip(recording.segments, recording.snapshots, strict=True):
        sim.restore(snapshot)
        frames = recording.frames[: segment.start + 1]
        for _ in range(segment.start, segment.end if found else recording.steps):
            action = policy.predict(frames).action
            assert action is not None
            if sim.step(np.clip(action, *bounds).astype(np.float32)[None]).diverged[0]:
                break
            give_commands(sim, recording.frames[len(frames)].get("commands"))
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


def furthest_joints(ep: Episode, positions: np.ndarray) -> list[int]:
    """Those that end furthest from `positions`, as a share of their range."""
    spans = [joint.limits[1] - joint.limits[0] if joint.limits else 2 * np.pi for joint in ep.robot.joints]
    return np.argsort(-np.abs(ep.joint_pos[-1] - positions) / spans)[:MOST_JOINTS].tolist()


def outcomes(ep: Episode, joints: list[int]) -> list[Figure]:
    """Of the whole robot, and of these joints."""
    return [Figure(name=name, unit=unit, value=value) for name, unit, value in _outcomes(ep, joints)]


def _outcomes(ep: Episode, joints: list[int]) -> Iterator[tuple[str, str, float]]:
    robot = ep.robot
    for axis, name in enumerate(("forward", "leftward")):
        if "xy"[axis] in robot.freedoms:
            yield f"mean {name} speed", "m/s", float(ep.com_pos[-1, axis] - ep.com_pos[0, axis]) / ep.seconds
    if "z" in robot.freedoms:
        yield "mean root height", "m", float(ep.height()[1:].mean())
        yield "greatest root height", "m", float(ep.height()[1:].max())
        yield "root height at the end", "m", float(ep.height()[-1])
    for angle in ("roll", "pitch", "yaw"):
        if angle in robot.freedoms:
            yield f"change of {angle}", "rad", float(ep.arrays[angle][-1] - ep.arrays[angle][0])
    if robot.feet:
        yield "share of steps with a foot down", "", float(ep.touching("feet")[1:].mean())
        if release := [p.name for p in robot.parts if p.name not in (*robot.feet, *robot.objects)]:
            yield "share of steps with another part down", "", float(ep.touched(*release)[1:].mean())
    for name in robot.objects if "tip" in robot.roles else ():
        yield (
            f"distance from tip to {name} at the end",
            "m",
            float(np.linalg.norm((ep.pos("tip") - ep.pos(name))[-1])),
        )
    yield "mean squared action", "", float(np.square(ep.action[1:]).mean())
    for index in joints:
        joint = robot.joints[index]
        unit = "rad" if joint.kind == "hinge" else "m"
        yield f"joint {joint.name} at the end", unit, float(ep.joint_pos[-1, index])
