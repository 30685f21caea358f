"""Finds the limbs of a person's skeleton from its shape and its motion. Names and rest poses are not used."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from p2p.clips.recording import BadClip

NOT_A_PERSON = "has no skeleton with two legs and two arms. Give the capture of one person's whole body."
STRAIGHT = np.cos(np.radians(3))
LONGEST_BONE = 0.45
"""As a share of its limb. Bones that never bend are joined up to this: the joints between only twist."""
UPRIGHT = 0.7
UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class Landmarks:
    """Left, then right. Up is z."""

    legs: np.ndarray
    """(frames, 2, 4, 3): hip, knee, ankle and toe."""
    arms: np.ndarray
    """(frames, 2, 4, 3): shoulder, elbow, wrist and fingertip."""
    lowest: np.ndarray
    """The height of the lowest of all its joints."""

    @property
    def leg_length(self) -> float:
        return float(np.linalg.norm(np.diff(self.legs[:, :, :3], axis=2), axis=3).sum(2).mean())


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def landmarks_of(places: np.ndarray, parents: tuple[int, ...]) -> Landmarks:
    chains = _limb_chains(places, parents)
    legs, arms = (
        np.stack([places[:, _joints(places, c)] for c in pair], 1) for pair in (chains[:2], chains[2:])
    )
    across, spine = legs[:, 0, 0] - legs[:, 1, 0], arms[:, :, 0].mean(1) - legs[:, :, 0].mean(1)
    # Knees bend forward and toes point forward, which tells left from right.
    hip, knee, ankle, toe = np.moveaxis(legs, 2, 0)
    ahead = (knee - (hip + ankle) / 2 + toe - ankle).sum(1)
    if (np.cross(across, spine) * ahead).sum() < 0:
        legs, across = legs[:, ::-1], -across
    if ((arms[:, 0, 0] - arms[:, 1, 0]) * across).sum() < 0:
        arms = arms[:, ::-1]
    # The format's up is y, but some tools write z.
    z_up = unit(arms[:, :, 0].mean(1) - ankle.mean(1)).mean(0)[2] > UPRIGHT
    axes = [0, 1, 2] if z_up else [2, 0, 1]
    body = sorted({joint for chain in chains for joint in chain[1:]})  # a root may stay on the floor
    return Landmarks(legs[..., axes], arms[..., axes], places[:, body, axes[2]].min(1))


def _limb_chains(places: np.ndarray, parents: tuple[int, ...]) -> list[list[int]]:
    """The joints of two legs and two arms, each from where it parts from its twin."""
    bones = np.median(np.linalg.norm(places - places[:, np.maximum(parents, 0)], axis=2), axis=0)
    lineages: list[list[int]] = []
    for joint, parent in enumerate(parents):
        lineages.append([*(lineages[parent] if parent >= 0 else ()), joint])
    # Each limb in turn is the path that adds the most length. The head and the fingers add less.
    limbs, covered = list[list[int]](), set[int]()
    for _ in range(4):
        limbs.append(max(lineages, key=lambda path: sum(bones[j] for j in path if j not in covered)))
        covered.update(limbs[-1])

    def fork(pair: list[list[int]]) -> int:
        return len({*pair[0]} & {*pair[1]}) - 1

    def length(pair: list[list[int]]) -> float:
        return sum(bones[path[fork(pair) + 1 :]].sum() for path in pair)

    splits = ([[limbs[0], limbs[i]], limbs[1:i] + limbs[i + 1 :]] for i in (1, 2, 3))
    pairs = min(splits, key=lambda split: sum(map(length, split)))
    # The legs part nearer the root than the arms do.
    pairs.sort(key=lambda pair: (fork(pair), -length(pair)))
    chains = [path[fork(pair) :] for pair in pairs for path in pair]
    lengths = np.array([bones[chain[1:]].sum() for chain in chains]).reshape(2, 2)
    if min(map(len, chains)) < 3 or not (lengths.min(1) > 0.7 * lengths.max(1)).all():
        raise BadClip(NOT_A_PERSON)
    return chains


def _joints(places: np.ndarray, chain: list[int]) -> list[int]:
    """The ends of the two long bones of a limb, and its tip."""

    def apart(a: int, b: int) -> float:
        return float(np.median(np.linalg.norm(places[:, a] - places[:, b], axis=1)))

    def twists(a: int, b: int, c: int) -> bool:
        bends = (unit(places[:, b] - places[:, a]) * unit(places[:, c] - places[:, b])).sum(1)
        return bends.min() > STRAIGHT and apart(a, c) < LONGEST_BONE * whole

    whole = sum(apart(a, b) for a, b in pairwise(chain))
    chain = [chain[0], *(b for a, b in pairwise(chain) if apart(a, b) > 1e-3 * whole)]
    while spare := [
        (a, b, c) for a, b, c in zip(chain, chain[1:], chain[2:], strict=False) if twists(a, b, c)
    ]:
        chain.remove(min(spare, key=lambda joints: apart(joints[0], joints[2]))[1])
    bones = [apart(a, b) for a, b in pairwise(chain)]
    # A collarbone can be as long as a forearm, but has far more of the limb beyond it.
    scores = [a * b * (1 - sum(bones[i + 2 :]) / (a + b)) for i, (a, b) in enumerate(pairwise(bones))]
    if max(scores, default=0) <= 0:
        raise BadClip(NOT_A_PERSON)
    first = int(np.argmax(scores))
    return [*chain[first : first + 3], chain[min(first + 3, len(chain) - 1)]]
