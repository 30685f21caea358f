"""Turns a sketch into a motion: a state for every control step. It is kinematics; no physics is run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.interpolate import CubicHermiteSpline, PchipInterpolator
from scipy.spatial.transform import Rotation

from p2p.envs.catalog import Env
from p2p.envs.clip import clip_of
from p2p.envs.readings import fields_of
from p2p.envs.rotation import TURN
from p2p.envs.trajectory import SIMULATOR_FIELDS, Episode, Trajectory
from p2p.reward_templates.sketch import ANGLES, Keyframe, Playback, Sketch
from p2p.training import feasibility
from p2p.training.inverse_kinematics import solve
from p2p.training.poser import AT_FLOOR, Poser

BATCH = 64
HELD_SECONDS = 0.3
MOST_PROBLEMS = 12
SHOWN_OF_CLIP = 15


@dataclass(frozen=True)
class Motion:
    trajectory: Trajectory
    """One episode from time 0, with a frame for each control step. Its actions are zeros."""
    loop: tuple[float, float] | None
    """The start and the period, in s, of a cycle that never ends. A counted one is just written out."""
    problems: list[str]
    """What the robot is unlikely to manage, each with its time and a fix. They are advice."""
    keyframe_times: Sequence[float] = ()
    """Those that the author wrote, and the start."""


def pose_sketch(env: Env, keyframes: Any, seconds: float, beat: Callable[[], None] = lambda: None) -> Motion:
    """From time 0 to the end of a reward file's `SKETCH`, or to `seconds` if that is sooner."""
    poser = Poser(env.open(BATCH, nominal=True), beat)
    robot, sketch = poser.robot, Sketch.parse(keyframes, poser.robot)
    if sketch.clip:
        return _played(sketch.clip, poser, seconds)
    key_poses = _key_poses(sketch, poser)
    keys, cycled = _written_out(sketch, key_poses, seconds)
    if keys[0].time > 0:
        keys, cycled = [Keyframe(0.0), *keys], [poser.start, *cycled]
    if len(keys) == 1:
        keys, cycled = [keys[0], replace(keys[0], time=robot.dt)], cycled * 2
    times = np.array([key.time for key in keys])
    # A flight that `seconds` cuts short still takes its arc from its landing.
    end = next((key.time for key in keys if key.time >= seconds and not key.air), times[-1])
    clock = np.arange(max(round(end / robot.dt), 1) + 1) * robot.dt
    poses = PchipInterpolator(times, cycled)(clock.clip(max=times[-1]))
    flights = _flights(keys, robot.dt, len(clock))

    shape = poser.read(poses)
    shift, cut = np.zeros((len(clock), 3)), np.zeros(len(clock))
    shift[:, :2] = _travel(poser, shape, keys, flights) - shape.com_pos[:, :2]
    shift *= [axis in robot.freedoms for axis in "xyz"]
    if robot.on_terrain:
        shape = poser.read(poses, shift)
    if poser.falls:
        resting = shape.com_pos[:, 2] - shape.part_clearance[:, poser.solid].min(1)
        height = _ballistic(resting, clock, flights, robot.gravity)
        if sketch.keyframes[0].time > 0:  # many robots are dropped from a little above the floor
            height = np.maximum(height, poser.start_com[2] - robot.gravity / 2 * clock**2)
        cut = np.maximum(resting - height, 0)
        shift[:, 2] = height + cut - shape.com_pos[:, 2]
    whole = _trajectory(poser, poses, shift)

    found = list(_problems(poser, sketch, key_poses, seconds))
    written = {round(key.time / robot.dt) for key in _written(sketch)}
    for a, b in flights:
        if a in written:
            found += [(clock[a], text) for text in feasibility.of_flight(poser, whole.episode(0), a, b, cut)]
    problems = [f"At {time:.2f} s: {text}" for time, text in sorted(found, key=lambda item: item[0])]
    if len(problems) > MOST_PROBLEMS:
        problems[MOST_PROBLEMS:] = [f"And {len(problems) - MOST_PROBLEMS} more, later on."]

    steps, loop = min(max(round(seconds / robot.dt), 1), len(clock) - 1), None
    arrays = {name: array[:, : steps + 1] for name, array in whole.arrays.items()}
    if sketch.loop and sketch.loop.times is None:
        first, last = (sketch.keyframes[index].time for index in (sketch.loop.first, sketch.loop.last))
        loop = (first, last - first)
    shown = sorted({0.0, *(key.time for key in sketch.keyframes if key.time <= seconds)})
    return Motion(replace(whole, arrays=arrays, length=np.array([steps])), loop, problems, tuple(shown))


def _played(playback: Playback, poser: Poser, seconds: float) -> Motion:
    """From the start pose smoothly into the clip, which then plays to its end, or to `seconds`."""
    robot, begins, speed = poser.robot, playback.time, playback.speed
    clip = clip_of(robot, playback.loop)
    period = clip.seconds / speed
    end = seconds if playback.loop else min(seconds, begins + period)
    clock = np.arange(max(round(end / robot.dt), 1) + 1) * robot.dt
    poses, com = (clip.at(name, (clock - begins) * speed) for name in ("pose", "com"))
    if (before := clock < begins).any():
        pose_rate, com_rate = (speed * clip.start_rate(name) for name in ("pose", "com"))
        into = CubicHermiteSpline([0, begins], [poser.start, poses[0]], [0 * pose_rate, pose_rate])
        poses[before] = into(clock[before]).clip(poser.low, poser.high)
        com[:, :2] += com_rate[:2] * np.minimum(clock, begins)[:, None] ** 2 / (2 * begins)
        shape = poser.read(poses[before])
        gap = clip.clearance[0, poser.solid].min() * clock[before] / begins
        resting = shape.com_pos[:, 2] - shape.part_clearance[:, poser.solid].min(1) + gap
        com[before, 2] = np.maximum(resting, poser.start_com[2] - robot.gravity / 2 * clock[before] ** 2)
    shift = poser.shift_to(com, poses)
    shown = np.linspace(0, min(end, begins + period), SHOWN_OF_CLIP).round(2).tolist()
    return Motion(_trajectory(poser, poses, shift), (begins, period) if playback.loop else None, [], shown)


def _written(sketch: Sketch) -> list[Keyframe]:
    """All but the copy that closes a loop."""
    return [key for index, key in enumerate(sketch.keyframes) if not sketch.loop or index != sketch.loop.last]


def _problems(
    poser: Poser, sketch: Sketch, poses: list[np.ndarray], seconds: float
) -> Iterator[tuple[float, str]]:
    """All but those of flights. What is wrong with several keyframes is said of the first."""
    keys, written, said = sketch.keyframes, _written(sketch), set()
    for index, (key, pose) in enumerate(zip(keys, poses, strict=True)):
        texts = list(feasibility.of_keyframe(poser, key, pose)) if key in written else []
        if index + 1 < len(keys):
            held = keys[index + 1].time - key.time >= HELD_SECONDS and np.allclose(poses[index + 1], pose)
        else:
            held = seconds - sketch.seconds >= HELD_SECONDS
        if held and not key.air:
            texts += feasibility.of_held_pose(poser, pose)
        yield from ((key.time, text) for text in texts if text not in said)
        said.update(texts)
    times = [key.time for key in keys]
    if times[0] > 0:
        times, poses = [0.0, *times], [poser.start.clip(poser.low, poser.high), *poses]
    yield from feasibility.of_speeds(poser, times, np.array(poses))
    if seconds + poser.robot.dt < (end := times[-1] if sketch.seconds == np.inf else sketch.seconds):
        yield seconds, f"the episode ends, but the sketch goes on to {end:g} s. Raise EPISODE_SECONDS."


def _key_poses(sketch: Sketch, poser: Poser) -> list[np.ndarray]:
    poses: list[np.ndarray] = []
    keys, angles = sketch.keyframes, poser.start[:3]
    for index, key in enumerate(keys):
        if sketch.loop and index == sketch.loop.last:
            pose = poses[sketch.loop.first].copy()
            pose[:3] += TURN * np.round((angles - pose[:3]) / TURN)  # a flip in the cycle is not undone
            pose[:3] = angles = _stated_angles(key, pose[:3])
        elif index and replace(keys[index - 1], time=key.time) == key:
            pose = poses[-1]
        else:
            angles = _stated_angles(key, angles)
            stated = np.append(angles, [key.joints.get(i, home) for i, home in enumerate(poser.home[3:])])
            before = (
                (keys[index - 1], poses[-1])
                if index
                else (Keyframe(0.0), poser.start.clip(poser.low, poser.high))
            )
            # A pose from which it goes on to another support may lean toward that.
            held = not key.air and all(after.on <= key.on for after in keys[index + 1 : index + 2])
            pose = solve(
                poser, key, stated.clip(poser.low, poser.high), None if before[0].air else before, held
            )
        poses.append(pose)
    return poses


def _stated_angles(key: Keyframe, otherwise: np.ndarray) -> np.ndarray:
    return np.array([key.root.get(name, angle) for name, angle in zip(ANGLES, otherwise, strict=True)])


def _written_out(
    sketch: Sketch, poses: list[np.ndarray], seconds: float
) -> tuple[list[Keyframe], list[np.ndarray]]:
    """With the loop's cycles one after another, each going on from where the one before it ends."""
    keys, loop = list(sketch.keyframes), sketch.loop
    if not loop:
        return keys, poses
    first, last = keys[loop.first], keys[loop.last]
    period, turn = last.time - first.time, np.zeros_like(poses[0])
    turn[:3] = (poses[loop.last] - poses[loop.first])[:3]
    stride = {
        axis: _last_stated(keys[: loop.last + 1], axis) - _last_stated(keys[: loop.first + 1], axis)
        for axis in "xy"
    }
    enough = max(int((seconds - first.time) / period), 0) + 2
    cycles = min(loop.times or enough, enough)
    after_keys, after_poses = keys[loop.last + 1 :], poses[loop.last + 1 :]
    keys, poses = keys[: loop.last + 1], poses[: loop.last + 1]
    for cycle in range(1, cycles):
        for index in range(loop.first + 1, loop.last + 1):
            key = keys[index]
            place = {axis: key.root[axis] + cycle * stride[axis] for axis in "xy" if axis in key.root}
            keys.append(replace(key, time=key.time + cycle * period, root=place))
            poses.append(poses[index] + cycle * turn)
    # An angle that the later keyframes do not state carries on from the last cycle.
    carried = (cycles - 1) * turn
    for key, pose in zip(after_keys, after_poses, strict=True):
        carried[:3] *= [name not in key.root for name in ANGLES]
        keys.append(key)
        poses.append(pose + carried)
    return keys, poses


def _last_stated(keys: list[Keyframe], axis: str) -> float:
    return next((key.root[axis] for key in reversed(keys) if axis in key.root), 0.0)


def _flights(keys: list[Keyframe], dt: float, frames: int) -> list[tuple[int, int]]:
    """The frames of each take-off and its landing."""
    edges = np.flatnonzero(np.diff([False, *(key.air for key in keys[:-1]), False]))
    spans = [(round(keys[a].time / dt), round(keys[b].time / dt)) for a, b in edges.reshape(-1, 2)]
    return [(a, b) for a, b in spans if a < b < frames]


def _ballistic(
    resting: np.ndarray, clock: np.ndarray, flights: list[tuple[int, int]], gravity: float
) -> np.ndarray:
    """The height of the centre of mass, given its height in each pose at rest on the floor."""
    height = resting.astype(float)
    for a, b in flights:
        since = clock[a : b + 1] - clock[a]
        arc = gravity / 2 * since * (since[-1] - since)
        height[a : b + 1] = np.linspace(resting[a], resting[b], len(since)) + arc
    return height


def _travel(poser: Poser, shape: Episode, keys: list[Keyframe], flights: list[tuple[int, int]]) -> np.ndarray:
    """(frames, 2): the centre of mass over the floor."""
    robot, com = poser.robot, shape.com_pos[:, :2].astype(float)
    steps = np.diff(com, axis=0) - _slip(poser, shape) if poser.falls else np.zeros_like(com[1:])
    feet = shape.pos("feet")[:, :2] if robot.feet else com
    # Travel that the author asks for is made in the air where it can be, so that planted feet stay put.
    ease = np.full(len(steps), 1e-6)
    for a, b in flights:
        steps[a:b], ease[a:b] = ((com - feet)[b] - (com - feet)[a]) / (b - a), 1
    path, progress = np.cumsum([(0, 0), *steps], axis=0), np.cumsum([0, *ease])
    for column, axis in enumerate("xy"):
        stated = {0: 0.0} | {round(key.time / robot.dt): key.root[axis] for key in keys if axis in key.root}
        frames = [frame for frame in stated if frame < len(path)]
        missing = [stated[frame] - path[frame, column] for frame in frames]
        path[:, column] += np.interp(progress, progress[frames], missing)
    for a, b in flights:
        path[a : b + 1] = np.linspace(path[a], path[b], b - a + 1)
    return poser.start_com[:2] + path


def _slip(poser: Poser, shape: Episode) -> np.ndarray:
    """(frames - 1, 2): how far the points on the floor would slide in each step, if the root stood still."""
    solid, robot = poser.solid, poser.robot
    centres, clearance = shape.part_pos[:, solid], shape.part_clearance[:, solid]
    quats = shape.part_quat[:, solid]
    before, after = (Rotation.from_quat(q.reshape(-1, 4), scalar_first=True) for q in (quats[:-1], quats[1:]))
    turns = (after * before.inv()).as_rotvec().reshape(len(quats) - 1, -1, 3)
    down = clearance - centres[..., 2] + (shape.ground[:, solid] if robot.on_terrain else 0)
    slips = np.diff(centres, axis=0) + np.cross(turns, (down[1:] + down[:-1])[..., None] * [0, 0, 0.5])
    gaps = (clearance[1:] + clearance[:-1]) / 2
    weights = np.exp((gaps.min(1, keepdims=True) - gaps) / (0.2 * AT_FLOOR * robot.size))
    return np.einsum("tp,tpi->ti", weights / weights.sum(1, keepdims=True), slips[..., :2])


def _trajectory(poser: Poser, poses: np.ndarray, shift: np.ndarray) -> Trajectory:
    robot, qpos = poser.robot, poser.qpos(poses, shift)
    qvel = poser.sim.qvel_between(qpos[:-1], qpos[1:], robot.dt)
    qvel = np.concatenate([np.zeros_like(qvel[:1]), (qvel[:-1] + qvel[1:]) / 2, qvel[-1:]])
    fields, clock = (*fields_of(robot), *SIMULATOR_FIELDS), np.arange(len(poses)) * robot.dt
    arrays = poser.read_states(fields, qpos, qvel, poses, clock)
    contact = np.zeros_like(arrays["contact"])
    if poser.falls:
        contact[:, poser.solid] = arrays["part_clearance"][:, poser.solid] < AT_FLOOR * robot.size
    shares = contact / np.maximum(contact.sum(1, keepdims=True), 1)
    arrays |= {"contact": contact, "contact_force": (robot.mass * robot.gravity * shares).astype(np.float32)}
    return Trajectory.of(Episode(robot, arrays))
