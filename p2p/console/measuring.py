"""Measures a saved episode: what the robot did, what the reward paid, and what each takeover changed."""

from contextlib import closing

import numpy as np

from p2p.console.differences import action_contrasts, branches, outcome_contrasts
from p2p.console.kit import Kit
from p2p.console.outcomes import furthest_joints, outcomes
from p2p.console.policies import FAULTS
from p2p.envs.trajectory import Trajectory
from p2p.runner.recording import BRANCHES, Recording, as_trajectory, read_terms, write_terms
from p2p.store.episodes import Contrast, Difference, EpisodeMeasured, EpisodeSaved, Figure
from p2p.training.files import TRAJECTORY
from p2p.workers.errors import JobFailed
from p2p.workers.replay import step_rewards

Terms = dict[str, np.ndarray]
"""(episodes, steps) each."""


def measure(kit: Kit, saved: EpisodeSaved) -> EpisodeMeasured:
    """Also writes the episode's branches and reward terms into its folder."""
    folder, gaps = kit.session.episode_folder(saved.number), []
    recording, others = Recording.load(folder), None
    try:
        others = _run_branches(kit, saved, recording)
    except FAULTS as error:
        gaps.append(f"The policy could not be run from where the takeovers began. {error}")
    own: Terms = {}
    rival: Terms = {}
    if reward := kit.reward_of(saved.evaluation):
        try:
            paid = step_rewards(kit.jobs, reward, [folder / TRAJECTORY, *[folder / BRANCHES] * bool(others)])
        except JobFailed as error:
            if error.kind != "code":
                raise
            gaps.append(f"The reward failed on this episode. {error}")
        else:
            own, rival = paid[0].terms, paid[-1].terms
            write_terms(folder, saved.dt, {name: values[0] for name, values in own.items()})
    episode = recording.episode()
    return EpisodeMeasured(
        number=saved.number,
        outcomes=outcomes(episode, furthest_joints(episode, episode.joint_pos[0])),
        terms=[Figure(name=name, value=sum(values)) for name, values in read_terms(folder).items()],
        differences=_differences(recording, others, own, rival),
        gaps=gaps,
    )


def _run_branches(kit: Kit, saved: EpisodeSaved, recording: Recording) -> Trajectory | None:
    if not recording.segments:
        return None
    with closing(kit.viewfinder()) as viewfinder:
        policy = (
            kit.mind(saved.server, viewfinder if saved.pictures else None, acts=True, values=False)
            if saved.server
            else kit.trained(saved.evaluation or "")
        )
        with closing(policy):
            found = branches(kit.jobs.env.open(1, stock=True), policy, recording)
    others = as_trajectory(recording.robot, recording.seed, found)
    others.save(kit.session.episode_folder(saved.number) / BRANCHES)
    return others


def _differences(
    recording: Recording, others: Trajectory | None, own: Terms, rival: Terms
) -> list[Difference]:
    episode, found = recording.episode(), []
    for index, segment in enumerate(recording.segments):
        reached, terms, steps = [], [], slice(segment.start, segment.end)
        if others and others.length[index] >= segment.end:  # or the policy's branch diverged
            reached = outcome_contrasts(episode, others.episode(index), segment)
            terms = [
                Contrast(name=name, person=values[0, steps].sum(), policy=rival[name][index, steps].sum())
                for name, values in own.items()
            ]
        actions = action_contrasts(recording, segment)
        found.append(Difference(segment=segment, actions=actions, outcomes=reached, terms=terms))
    return found
