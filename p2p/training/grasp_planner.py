"""Finds a grasp for each of many starts, by sampling poses of the hand and trying them in the physics.

Inverse kinematics takes the hand to each pose, closes it, and moves the object on. Objects start anywhere,
so a policy cannot follow one of these motions. It begins by imitating them all, and its training episodes
start along them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from p2p.envs import hands
from p2p.envs.arm import Arm
from p2p.envs.catalog import Env
from p2p.envs.rollout import roll_out
from p2p.envs.simulator import Simulator, StepResult
from p2p.envs.trajectory import Episode, Trajectory
from p2p.reward_templates.grasp import Grasp

STARTS, SAMPLES, MOST_PASSES = 24, 18, 4
ENOUGH, LEAST = 0.8, 0.25
"""Shares of the starts with a grasp: no more passes are needed, and the plan fails below the second."""
PLACE_NOISE, TURN_NOISE = 0.3, 0.15
"""Around a start's best sample: in the object's thickness, and in rad."""
STAND_OFF, LIFT = 0.6, 0.2
"""How far before the grasp the hand lines up, in its own reach; and the usual lift, in robot sizes."""
RESPONSE_SECONDS, CLOSING_SECONDS, MOST_SECONDS = 0.15, 0.3, 1.6
"""The time in which the hand closes its gap to a waypoint, waits for its fingers, and gives up on one."""
MOST_ACTION = 0.85
LINE_UP, REACH, CLOSE, RAISE, MOVE, LOWER, RELEASE, LEAVE = range(8)
REPEATS, ACTION_NOISE, NOISE_SECONDS = 3, 0.3, 0.08
"""Each grasp is shown so many times with noise on its actions, so that it also shows how to recover."""
RUN_ON = 0.7
"""In s: how long a motion goes on at its last waypoint."""
LONG_SECONDS = 10.0
MOST_MISS = 0.25
"""Of the way that the object has to go."""


@dataclass(frozen=True)
class Grasps:
    trajectory: Trajectory
    """Those that work, the best first; or else the nearest misses."""
    demonstrations: list[Episode]
    """The same with noise, each up to its end."""
    steps: int
    """Of all the samples."""
    failure: str


class GraspPlanner:
    """A sample is the tip's offset from the object, and its turn from the standing pose: 6 numbers."""

    def __init__(self, env: Env, grasp: Grasp, seed: int, threads: int, on_step: Callable[[], None]) -> None:
        self._env, self._grasp, self._threads, self._on_step = env, grasp, threads, on_step
        self._sim = env.open(STARTS, threads=threads)
        self._robot = robot = self._sim.robot
        tip = grasp.tip(robot)
        self._arm, self._hand = Arm(robot, tip), hands.hand_at(robot, grasp.part)
        self._columns = 6 * robot.end_effectors.index(tip) + np.arange(6)
        self._part, self._loose = robot.part(grasp.part), robot.thing_of(grasp.part) in robot.loose
        self._rng = np.random.default_rng(seed)
        self._seeds = self._rng.integers(2**31, size=STARTS)
        self._closing = self._find_closing()

    def plan(self, seconds: float) -> Grasps:
        samples, steps, each = self._first_samples(), 0, np.arange(STARTS)
        sim = self._env.open(STARTS * SAMPLES, threads=self._threads)
        for _ in range(MOST_PASSES):
            tried = self._try(sim, samples.reshape(-1, 6), self._seeds.repeat(SAMPLES), seconds)
            costs, steps = self._costs(tried, samples.reshape(-1, 6)), steps + int(tried.length.sum())
            costs = costs.reshape(STARTS, SAMPLES)
            best, costs = samples[each, costs.argmin(1)], costs.min(1)
            if (costs < 1).mean() >= ENOUGH:
                break
            widths = np.repeat([PLACE_NOISE * self._part.thickness, TURN_NOISE], 3)
            samples = best[:, None] + widths * self._rng.standard_normal(samples.shape)
            samples[:, 0] = best
        kept = np.argsort(costs)[: max((costs < 1).sum(), 1)]
        found = self._try(self._env.open(len(kept)), best[kept], self._seeds[kept], seconds, whole=True)
        if (costs < 1).mean() < LEAST:
            return Grasps(found, found.episodes(), steps, self._why(found.episode(0), int((costs < 1).sum())))
        again = np.tile(kept, REPEATS)
        noisy = self._try(self._env.open(len(again)), best[again], self._seeds[again], seconds, ACTION_NOISE)
        shown = [
            noisy.episode(index) for index in np.flatnonzero(self._costs(noisy, best[again]) < 1).tolist()
        ]
        return Grasps(found, shown or found.episodes(), steps + int(noisy.length.sum()), "")

    def _find_closing(self) -> np.ndarray:
        """The action that brings the fingertips together. It tries each column both ways."""
        robot, count = self._robot, len(self._robot.actuators)
        others = np.eye(count)[6 * len(robot.end_effectors) :]
        if not len(others):
            return np.zeros(count)
        sim = self._env.open(2 * len(others))
        tried = roll_out(
            sim, lambda *_: np.vstack([others, -others]), [0] * sim.num_envs, 2 * CLOSING_SECONDS
        )
        tips = tried.arrays["part_pos"][:, -1, robot.index(*self._hand.tips)]
        up, down = np.linalg.norm(tips[:, :, None] - tips[:, None], axis=3).sum((1, 2)).reshape(2, -1)
        return np.sign(down - up) * (abs(down - up) > 0.2 * abs(down - up).max()) @ others

    def _first_samples(self) -> np.ndarray:
        """From above, as it points and from the side; across each of the object's axes; at two depths."""
        robot, hand, sim = self._robot, self._hand, self._sim
        sim.reset(np.arange(STARTS), self._seeds.tolist())
        column, base = robot.index(self._grasp.part)[0], robot.part(robot.lineage(hand.palm)[-1]).home
        axes = Rotation.from_quat(sim.read("part_quat")[:, column], scalar_first=True).as_matrix()
        level = (sim.read("part_pos")[:, column] - base) * [1, 1, 0]
        if not self._loose and (joint := robot.joint_of(self._grasp.part)).kind == "slide":
            level = np.sign(level @ joint.axis)[:, None] * joint.axis
        samples = np.zeros((STARTS, 3, 3, 2, 6))
        for start, way, axis in np.ndindex(samples.shape[:3]):
            along = np.array([(0, 0, -1), hand.along, level[start]])[way]
            along = along / (np.linalg.norm(along) or 1.0)
            nearest = Rotation.align_vectors([along], [hand.along])[0].apply(hand.across)
            across = axes[start, :, axis] - along * (axes[start, :, axis] @ along)
            across = across * np.copysign(1, across @ nearest) if np.linalg.norm(across) > 0.5 else nearest
            turn = Rotation.align_vectors([along, across], [hand.along, hand.across], [np.inf, 1])[0]
            samples[start, way, axis, :, 3:] = turn.as_rotvec()
            samples[start, way, axis, 1, :3] = -0.4 * self._part.thickness * along
        return samples.reshape(STARTS, SAMPLES, 6)

    def _try(
        self,
        sim: Simulator,
        samples: np.ndarray,
        seeds: np.ndarray,
        seconds: float,
        noise: float = 0.0,
        whole: bool = False,
    ) -> Trajectory:
        """Each episode ends with its motion, unless it is to last the `whole` time."""
        arm, dt, each = self._arm, self._robot.dt, np.arange(len(samples))
        phase, since = np.zeros(len(samples), int), np.zeros(len(samples))
        last = LEAVE if self._grasp.release else LOWER
        route: list[np.ndarray] = []
        shakes = self._rng.standard_normal((int(seconds / NOISE_SECONDS) + 2, len(samples), 6))

        def act(observation: np.ndarray, fields: dict[str, np.ndarray]) -> np.ndarray:
            if not route:
                route.extend(self._waypoints(Episode(self._robot, fields), samples))
            now = phase.clip(max=last)
            gap = arm.gap(fields["joint_pos"][:, arm.columns], route[0][now, each], route[1][now, each])
            wanted = gap / arm.speeds / RESPONSE_SECONDS
            action = np.outer(np.where((now >= CLOSE) & (now < RELEASE), 1, -1), self._closing)
            far = abs(wanted).max(1, keepdims=True)
            shake = noise * shakes[int(fields["time"][0] / NOISE_SECONDS + 1e-3)] * (far + 0.2).clip(max=1)
            action[:, self._columns] = wanted / np.maximum(far / MOST_ACTION, 1) + shake
            since[:] += dt
            left = np.where(
                phase > CLOSE, abs(wanted[:, :3]).max(1), far[:, 0]
            )  # a wrist may be at its limit
            there = left < np.where(np.isin(phase, (REACH, LOWER)), 0.1, 0.4)
            waits = np.isin(phase, (CLOSE, RELEASE))
            done = np.where(waits, since > CLOSING_SECONDS, there | (since > MOST_SECONDS)) & (phase <= last)
            phase[done], since[done] = phase[done] + 1, 0
            return action

        def after(step: StepResult) -> None:
            step.terminated[:] = (phase > last) & (since > RUN_ON) & (not whole)
            self._on_step()

        return roll_out(sim, act, seeds.tolist(), seconds, after)

    def _waypoints(self, start: Episode, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(phases, N, 3) places of the tip, and (phases, N, 3, 3) its turns."""
        grasp, turn = self._grasp, Rotation.from_rotvec(samples[:, 3:])
        at, back = start.pos(grasp.part) + samples[:, :3], -STAND_OFF * self._hand.reach
        if self._loose:
            way, up = self._goal(start) - start.pos(grasp.part), np.array([0, 0, 1.2 * max(self._part.sides)])
            lifts = way[:, :2].any() or grasp.release
            over = way[:, 2:].clip(min=0) * [0, 0, 1] + up if lifts else way
            moves = [(at + shift, turn) for shift in (over, over + way * [1, 1, 0], way)]
        else:
            joint = self._robot.joint_of(grasp.part)
            left = self._goal(start)[:, 0] - start.joint(joint.name)
            changes = [np.outer(share * left, joint.axis) for share in (1 / 3, 2 / 3, 1)]
            swings = [Rotation.from_rotvec(change * (joint.kind == "hinge")) for change in changes]
            moves = [
                (
                    joint.anchor + swing.apply(at - joint.anchor) + change * (joint.kind == "slide"),
                    swing * turn,
                )
                for swing, change in zip(swings, changes, strict=True)
            ]
        end, ending = moves[-1]
        poses = [(at + back * turn.apply(self._hand.along), turn), (at, turn), (at, turn), *moves, moves[-1]]
        poses.append((end + back * ending.apply(self._hand.along), ending))
        return np.stack([place for place, _ in poses]), np.stack([turn.as_matrix() for _, turn in poses])

    def _goal(self, start: Episode) -> np.ndarray:
        """(N, 3) where a loose object is to go, or (N, 1) where its joint is."""
        part, to, robot = self._grasp.part, self._grasp.to, self._robot
        if not self._loose:
            shut, opened = hands.travel_of(robot, part)
            return np.full((len(start), 1), shut + (1.0 if to is None else float(to)) * (opened - shut))
        if not isinstance(to, str):
            return start.pos(part) + np.array([0, 0, LIFT * robot.size if to is None else to])
        goal = start.pos(to).astype(float)
        if robot.thing_of(to):  # so it goes on top
            goal[:, 2] += hands.half_height(robot, to) + hands.half_height(robot, part)
        elif self._grasp.release:
            goal[:, 2] = np.maximum(goal[:, 2], start.pos(part)[:, 2])
        return goal

    def _state(self, ep: Episode) -> np.ndarray:
        part = self._grasp.part
        return ep.pos(part) if self._loose else ep.joint(self._robot.joint_of(part).name)[:, None]

    def _costs(self, tried: Trajectory, samples: np.ndarray) -> np.ndarray:
        """Under 1 for one that works. The least is for a quick grip near the centre and the home pose."""
        costs, part = [], self._grasp.part
        for ep, sample in zip(tried.episodes(), samples, strict=True):
            goal, states = self._goal(ep.window(0, 0))[0], self._state(ep)
            way = max(math.dist(goal, states[0]), self._part.thickness)
            miss, grip = math.dist(goal, states[-1]) / way, hands.gripped(ep, part)
            moves = np.linalg.norm(np.diff(states, axis=0), axis=1)
            slipped = 1 - moves @ grip[1:] / max(moves.sum(), 1e-9)
            works = miss < MOST_MISS and slipped < 0.3 and (grip[-1] != self._grasp.release)
            awkward = np.linalg.norm(sample[3:]) / np.pi + np.linalg.norm(sample[:3]) / self._hand.reach
            clumsy = ep.touched("grippers", on="floor").mean() + ep.seconds / LONG_SECONDS
            costs.append(
                (not works) * (1.5 + min(miss, 2) - grip.mean() / 2)
                + min(0.2 * (miss + awkward + clumsy), 0.9)
            )
        return np.array(costs)

    def _why(self, nearest: Episode, found: int) -> str:
        part, tip = self._grasp.part, self._grasp.tip(self._robot)
        gap = np.linalg.norm(nearest.pos(tip) - nearest.pos(part), axis=1).min()
        if gap > self._hand.reach:
            cause = f"{tip} gets no nearer to it than {gap:.2f} m"
        elif not hands.gripped(nearest, part).any():
            cause = "the fingers never close on it, so it may be too large for them"
        else:
            cause = "the object slips, or does not get to its goal before EPISODE_SECONDS"
        return f"a grasp of {part} works from {found} of {STARTS} starts. " + (
            "The others fail" if found else f"In the best try, {cause}"
        )
