"""Episodes that a person saved: their files, and the code judge's verdicts on them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from p2p.envs.readings import fields_of
from p2p.envs.robot import Robot
from p2p.envs.simulator import Simulator
from p2p.envs.trajectory import SIMULATOR_FIELDS, Episode, Trajectory
from p2p.errors import InputError
from p2p.judges.criteria import Criteria
from p2p.store.episodes import EpisodeScored, Judged, SavedEpisode, Segment
from p2p.store.session import Session
from p2p.training.results import TERMS, TRAJECTORY
from p2p.training.tensors import nest, section
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed

STEPS = "steps.npz"
BRANCHES = "branches.npz"
"""In an episode's folder: for each segment, the episode had the policy kept control."""
BY_POLICY = -1
"""The segment index of a step whose action the policy chose."""

Frame = dict[str, np.ndarray]
"""One moment: what a trajectory holds, and the environment's `observation`. Each has a leading axis of 1."""
Snapshot = dict[str, np.ndarray]


def read_frame(sim: Simulator) -> Frame:
    fields = {name: sim.read(name) for name in (*fields_of(sim.robot), *SIMULATOR_FIELDS)}
    return fields | {"observation": sim.observation.copy()}


def as_trajectory(robot: Robot, seed: int, episodes: Sequence[Sequence[Frame]]) -> Trajectory:
    lengths, arrays = np.array([len(frames) - 1 for frames in episodes]), {}
    for name in (*fields_of(robot), *SIMULATOR_FIELDS):
        first = episodes[0][0][name]
        arrays[name] = np.zeros((len(episodes), lengths.max() + 1, *first.shape[1:]), first.dtype)
        for row, frames in enumerate(episodes):
            arrays[name][row, : len(frames)] = np.concatenate([frame[name] for frame in frames])
    return Trajectory(robot, arrays, lengths, np.full(len(episodes), seed))


def actuator_names(robot: Robot) -> list[str]:
    """Their joints' names, numbered where several drive one."""
    joints = [actuator.joint for actuator in robot.actuators]
    return [
        f"{name} {joints[: i + 1].count(name)}" if joints.count(name) > 1 else name
        for i, name in enumerate(joints)
    ]


def segment_indexes(steps: int, segments: Sequence[Segment]) -> np.ndarray:
    indexes = np.full(steps, BY_POLICY)
    for index, segment in enumerate(segments):
        indexes[segment.start : segment.end] = index
    return indexes


def write_terms(
    folder: Path, dt: float, terms: Mapping[str, Sequence[float] | np.ndarray], episode: int = 0
) -> None:
    """Whole or not at all, since a page may be reading it."""
    rounded = {name: np.round(np.asarray(values, float), 6).tolist() for name, values in terms.items()}
    draft = folder / f"{TERMS}.draft"
    draft.write_text(json.dumps({"episode": episode, "dt": dt, "terms": rounded}))
    draft.replace(folder / TERMS)


def read_terms(folder: Path) -> dict[str, list[float]]:
    """Empty until the reward has been replayed, and if it failed."""
    return json.loads((folder / TERMS).read_bytes())["terms"] if (folder / TERMS).is_file() else {}


@dataclass
class Recording:
    """Step t leads from frame t to frame t + 1."""

    robot: Robot
    seed: int
    frames: list[Frame]
    proposed: list[np.ndarray] = field(default_factory=list)
    """Per step, the policy's action, whoever was in control."""
    segments: list[Segment] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    """Per segment, the simulator as it began."""

    @property
    def steps(self) -> int:
        return len(self.frames) - 1

    def column(self, name: str) -> np.ndarray:
        return np.concatenate([frame[name] for frame in self.frames])

    def episode(self) -> Episode:
        return as_trajectory(self.robot, self.seed, [self.frames]).episode(0)

    def save(self, folder: Path) -> None:
        as_trajectory(self.robot, self.seed, [self.frames]).save(folder / TRAJECTORY)
        arrays: dict = {
            "observation": self.column("observation"),
            "policy_action": np.array(self.proposed),
            "segment": segment_indexes(self.steps, self.segments),
        }
        arrays |= nest(**{f"takeover-{index}": kept for index, kept in enumerate(self.snapshots)})
        np.savez(folder / STEPS, **arrays)

    @classmethod
    def load(cls, folder: Path) -> "Recording":
        try:
            trajectory = Trajectory.load(folder / TRAJECTORY)
            with np.load(folder / STEPS) as file:
                kept = dict(file)
        except (OSError, EOFError, BadZipFile, ValueError) as error:
            raise InputError(
                f"The episode in {folder} cannot be read ({error}). Delete it on the Rollout page."
            ) from error
        columns = trajectory.episode(0).arrays | {"observation": kept["observation"]}
        frames = [
            {name: values[index : index + 1] for name, values in columns.items()}
            for index in range(len(kept["observation"]))
        ]
        taken = [np.flatnonzero(kept["segment"] == index) for index in range(kept["segment"].max() + 1)]
        return cls(
            trajectory.robot,
            int(trajectory.seeds[0]),
            frames,
            list(kept["policy_action"]),
            [Segment(start=steps[0], end=steps[-1] + 1) for steps in taken],
            [section(kept, f"takeover-{index}") for index in range(len(taken))],
        )


def judge_episode(
    session: Session, jobs: JobClient, criteria: Criteria, episode: SavedEpisode
) -> Judged | None:
    """None if it is too short for the criteria, or if their code fails on it."""
    return _judged(jobs, criteria, episode, session.episode_folder(episode.number) / TRAJECTORY)


def score_episodes(session: Session, jobs: JobClient) -> None:
    """Brings every saved episode up to the current criteria."""
    for frozen in session.history.versions[-1:]:
        for episode in session.history.episodes.kept:
            if episode.measured and frozen.version not in episode.scores:
                judged = judge_episode(session, jobs, frozen.criteria, episode)
                others = session.episode_folder(episode.number) / BRANCHES
                alone = _judged(jobs, frozen.criteria, episode, others) if others.exists() else None
                session.emit(
                    EpisodeScored(number=episode.number, version=frozen.version, judged=judged, alone=alone)
                )


def _judged(jobs: JobClient, criteria: Criteria, episode: SavedEpisode, trajectory: Path) -> Judged | None:
    if not episode.saved.lasts(criteria.seconds):
        return None
    try:
        report = jobs.judge(criteria, trajectory)
    except JobFailed as error:
        if error.kind != "code":
            raise
        return None
    required = {criterion.name for criterion in criteria.criteria if criterion.required}
    return Judged(
        passed=report.passes[0],
        score=report.scores[0],
        values={measured.name: measured.values[0] for measured in report.measured},
        missed=[m.name for m in report.measured if m.scores[0] < 1 and m.name in required],
    )
