"""Puts a clip on the robot, in a confined job: as it is, and as a cycle that can be repeated."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import CubicHermiteSpline, make_interp_spline
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import cdist

from p2p.clips.formats import read_clip
from p2p.clips.recording import BadClip, Recording
from p2p.clips.retarget import retarget
from p2p.clips.robot_motion import robot_motion
from p2p.envs.catalog import Env
from p2p.envs.clip import CLIP, LIFTED, MotionClip, save_clips
from p2p.envs.robot import ClipInfo
from p2p.envs.rotation import TURN, from_euler
from p2p.scheduler.sandbox.context import JobContext
from p2p.training.poser import Poser
from p2p.training.posing import BATCH

SAME_POSE, AT_START = 0.12, 0.05
"""In rad, as a root mean square: between the ends of a cycle, and from the pose that episodes start in."""
LOOK_AHEAD = 0.1
"""Poses are compared with the way that they move in so many seconds."""
SHORTEST_CYCLE, LEAST_MOVEMENT = 0.4, 0.6
"""As shares of the clip's length and of its poses' variance. With less, it might be only a pause in it."""
SHORTEST_BLEND, LONGEST_BLEND = 0.5, 2.0
"""In seconds, from one pose and speed into another."""


def main(job: JobContext) -> dict[str, Any]:
    spec, file = job.spec, Path(job.spec["file"])
    try:
        recording = read_clip(file, spec["fps"], spec["window"])
        poser = Poser(Env(**spec["env"]).open(BATCH, nominal=True), job.beat)
        return {"info": asdict(prepare(recording, poser, spec["name"], job.folder / CLIP))}
    except BadClip as error:
        return {"problem": str(error)}


def prepare(recording: Recording, poser: Poser, name: str, path: Path) -> ClipInfo:
    """Writes its `MotionClip`s to `path`."""
    robot = poser.robot
    fps, poses, shift = (robot_motion if recording.skeleton is None else retarget)(recording, poser)
    times, frames = np.arange(len(poses)) / fps, np.hstack([poses, poser.read(poses, shift).com_pos])
    frames = make_interp_spline(times, frames, 1)(np.arange(round(times[-1] / robot.dt) + 1) * robot.dt)
    once, cycle = _clip(frames, poser, False), _clip(_cycle(frames, robot.dt), poser, True)
    notes, landing = list(recording.notes), int(np.argmax(_on_floor(once, poser)))
    if 0 < landing < len(frames) / 2 and _lead_in(once, poser):  # no lead-in could get it into mid-air
        once = _clip(frames[landing:], poser, False)
        notes.append(f"It begins in the air, so it is taken from its landing at {landing * robot.dt:.2f} s.")
    cycle = _from_easiest(cycle, poser)
    save_clips(path, once, cycle)

    own = robot.index("whole_body")
    high = np.minimum(once.clearance.min(0), cycle.clearance.min(0)) > LIFTED * robot.size
    tilt = np.arccos(from_euler(once.pose[:, :3]).as_matrix()[:, 2, 2].clip(-1, 1))
    root = own[0]
    sinks = poser.standing.part_pos[0, root, 2] - poser.bottoms(poser.standing)[0, poser.solid].min()
    sinks -= once.parts[:, root, 2].min()
    return ClipInfo(
        name=name,
        seconds=(round(once.seconds, 3), round(cycle.seconds, 3)),
        lead_in=(_lead_in(once, poser), _lead_in(cycle, poser)),
        travel=round(float(np.linalg.norm(np.diff(once.com[:, :2], axis=0), axis=1).sum()), 2),
        movement=round(float(np.sqrt(once.parts[:, own].var(0).sum(1).mean())), 4),
        tilt=round(float(tilt.max()), 2),
        low=round(float(1 - sinks / (robot.standing_height or robot.size)), 2),
        clear=tuple(robot.parts[i].name for i in own if high[i] and i in poser.solid and poser.falls),
        notes=tuple(notes),
    )


def _clip(frames: np.ndarray, poser: Poser, loops: bool) -> MotionClip:
    """`frames` are poses, each with its centre of mass. It is moved to start as episodes do."""
    robot, poses, com = poser.robot, frames[:, :-3].copy(), frames[:, -3:].copy()
    turn = poser.start[2] - poses[0, 2]
    poses[:, 2] += turn
    poses[:, :2] -= TURN * np.round((poses[0, :2] - poser.start[:2]) / TURN)
    com = from_euler(np.array([[0, 0, turn]])).apply(com - com[0] * [1, 1, 0]) + poser.start_com * [1, 1, 0]
    shape = poser.read(poses, poser.shift_to(com, poses))
    parts = shape.part_pos - shape.com_pos[:, None] * [1, 1, 0]
    return MotionClip(robot.dt, poses, shape.com_pos, parts, shape.part_clearance, loops)


def _cycle(frames: np.ndarray, dt: float) -> np.ndarray:
    """The longest stretch that ends as it began. Failing that, all of it, and a way back to its start."""
    rates = gaussian_filter1d(np.gradient(frames, dt, axis=0), LOOK_AHEAD / 3 / dt, axis=0, mode="nearest")
    angles = np.hstack([np.sin(frames[:, :2]), np.cos(frames[:, :2]), frames[:, 3:-3]])
    scale = np.sqrt(frames.shape[1] - 4)
    states = np.hstack([angles / scale, LOOK_AHEAD * rates[:, :-3] / scale, LOOK_AHEAD * rates[:, -1:]])
    apart, (first, last) = cdist(states, states), np.ogrid[: len(frames), : len(frames)]
    sums, squares, length = angles.cumsum(0), np.square(angles).sum(1).cumsum(), np.maximum(last - first, 1)
    variance = (squares[last] - squares[first]) / length - cdist(sums, sums, "sqeuclidean") / length**2
    fits = (length >= SHORTEST_CYCLE * len(frames)) & (
        variance >= LEAST_MOVEMENT * angles.var(0).sum() - 1e-9
    )
    costs = np.where(fits & (apart < SAME_POSE), apart / SAME_POSE - length / len(frames), np.inf)
    if np.isfinite(costs.min()):
        start, end = np.unravel_index(costs.argmin(), costs.shape)
        return _closed(frames[start : end + 1])
    seconds = min(SHORTEST_BLEND + float(apart[0, -1]), LONGEST_BLEND)
    back, rate = frames[0].copy(), rates[0].copy()
    back[:2] += TURN * np.round((frames[-1, :2] - back[:2]) / TURN)
    back[2] = frames[-1, 2]
    rate[-3:] = from_euler(np.array([[0, 0, back[2] - frames[0, 2]]])).apply(rate[-3:])[0]
    back[-3:-1] = frames[-1, -3:-1] + seconds * (rates[-1] + rate)[-3:-1] / 2
    steps = round(seconds / dt)
    way = CubicHermiteSpline([0, steps * dt], [frames[-1], back], [rates[-1], rate])
    return _closed(np.vstack([frames, way(np.arange(1, steps + 1) * dt)]))


def _closed(frames: np.ndarray) -> np.ndarray:
    """What its ends still differ by, but for travel and whole turns, is spread over it."""
    gap = frames[-1] - frames[0]
    gap[:3] -= TURN * np.round(gap[:3] / TURN)
    gap[-3:-1] = 0
    drift = np.linspace(0, 1, len(frames))[:, None] * gap
    closed, steps = frames - drift, np.diff(frames[:, -3:], axis=0)
    steps = from_euler(-drift[1:, :3] * [0, 0, 1]).apply(steps)  # it travels as it now faces
    closed[1:, -3:-1] = frames[0, -3:-1] + np.cumsum(steps[:, :2], axis=0)
    return closed


def _on_floor(clip: MotionClip, poser: Poser) -> np.ndarray:
    return (clip.clearance[:, poser.solid].min(1) < LIFTED * poser.robot.size) | (not poser.falls)


def _from_easiest(cycle: MotionClip, poser: Poser) -> MotionClip:
    """The same cycle, from the moment on the floor that is most like standing."""
    turned = np.abs(np.sin((cycle.pose - poser.start)[:, :2] / 2)).sum(1)
    bent = np.sqrt(np.square(cycle.pose - poser.start)[:, 3:].mean(1))
    rising = np.abs(np.gradient(cycle.com[:, 2], cycle.dt)) / np.sqrt(9.81 * poser.robot.size)
    first = np.argmin(turned + bent + 2 * rising + 10 * ~_on_floor(cycle, poser))
    times = (first + np.arange(len(cycle.pose))) * cycle.dt
    return _clip(np.hstack([cycle.at("pose", times), cycle.at("com", times)]), poser, True)


def _lead_in(clip: MotionClip, poser: Poser) -> float:
    """The seconds that it is given to get from the start of an episode into the clip."""
    apart = float(np.sqrt(np.square(clip.pose[0] - poser.start).mean()))
    speed = float(np.linalg.norm(clip.start_rate("com")[:2]) / np.sqrt(9.81 * poser.robot.size))
    if apart < AT_START and speed < AT_START:
        return 0.0
    return round(min(max(apart + speed, SHORTEST_BLEND), LONGEST_BLEND), 1)
