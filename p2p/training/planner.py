"""Finds a motion that the physics allows, by sampling: the cross-entropy method over a receding horizon.

It looks for offsets to a controller's action, as a spline. They are scored by the reward file's own terms
and terminations, and by their distance from the sketch if there is one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import torch

from p2p.envs.arrays import cross
from p2p.envs.catalog import Env
from p2p.envs.robot import Robot
from p2p.envs.rollout import roll_out
from p2p.envs.simulator import Read, StepResult
from p2p.envs.state import State
from p2p.envs.trajectory import Episode, Trajectory
from p2p.reward_templates.contract import Reward
from p2p.training.controller import Controller
from p2p.training.guide import Guide, controller_for
from p2p.training.reference import Reference
from p2p.training.tracking import Tracking, has_flight
from p2p.training.vec_env import BatchVecEnv

SAMPLES, ROUGH_SAMPLES, SAMPLES_PER_ELITE = 96, 32, 8
LEAST_PASSES, MOST_PASSES = 2, 10
"""Before each knot is played. It goes on while even the best sample fails, or while passes still gain."""
WORTH_A_PASS = 0.08
"""The least fall in the cost of a step. Without a sketch the cost has no known scale, so any counts."""
HOPELESS = 10
"""After so many searches in a row that end in a failure, each gets a single pass."""
KNOT_SECONDS = 0.1
HORIZON, LONGEST_HORIZON = 0.6, 1.0
"""In seconds. It takes the longer without a sketch, and toward a flight."""
AFTER_LANDING = 0.3
"""Within that, a search that sees a take-off looks so many seconds past its landing."""
NOISE, LEAST_WIDTH = 0.4, 0.25
STEADY_SAMPLES, STEADY_WIDTHS = 10, (0.01, 1.0)
"""Of a rough search: they hold one action throughout. So few others could never settle on a pose."""
FAILURE_COST, FAILED_STEP_COST, ENDED_STEP_COST = 1000.0, 9.0, 6.0
"""Once, for each step after, and for each on which `terminated` holds: a graze ranks above a crash.

Dearer steps would keep it from half a flip, which crashes, and so from the way to a whole one.
"""
EFFORT_COST = 0.1
SHOWN_AFTER_FAILURE = 0.5


@dataclass(frozen=True)
class Plan:
    trajectory: Trajectory
    guide: Guide
    steps: int
    """Of all its samples."""
    failed_at: float | None
    cause: str


class Planner:
    """It plans on the cheaper physics that training uses. Past `most_steps`, it only finishes its motion."""

    def __init__(
        self,
        env: Env,
        source: str,
        sketch: Guide | None,
        seed: int,
        most_steps: int,
        threads: int = 1,
        on_step: Callable[[], None] = lambda: None,
        rough: bool = False,
    ) -> None:
        self._rough, self._count = rough, ROUGH_SAMPLES if rough else SAMPLES
        self._horizon = HORIZON if sketch or rough else LONGEST_HORIZON
        self._sketch, self._seed, self._most_steps, self._on_step = sketch, seed, most_steps, on_step
        self._tumbles = bool(sketch and sketch.tumbles)
        open_sim = partial(env.open, seed=seed, quick=True, tumbling=self._tumbles)
        reward, sim = Reward(source), open_sim(1)
        self._weight = reward.tracking
        self._controller = controller_for(sim, reward, sketch) or Controller.of(sim, pd=False)
        self._actual = BatchVecEnv(sim, reward, seed, False, self._controller)
        samples = open_sim(self._count, threads=threads)
        self._samples = BatchVecEnv(samples, Reward(source), seed, False, self._controller)
        self._rng, self._steps, self._failed_searches = np.random.default_rng(seed), 0, 0
        self._per_knot = max(round(KNOT_SECONDS / self._actual.robot.dt), 1)
        self._flights = _flights(sketch.motion) if sketch else []
        self._rates = _rates(sketch.motion.arrays.__getitem__, sim.robot) if sketch else np.zeros((1, 5))
        self._knots = np.zeros((1, len(sim.robot.actuators)))
        self._reach = np.pi if reward.actions == "pd" and not sketch else 1.0
        self._failed_at: float | None = None
        self._cause = ""

    def plan(self, seconds: float) -> Plan:
        actual, controller = self._actual, self._controller
        robot, repeat = actual.sim.robot, actual.repeat
        active = controller.on(robot)
        feedforward: list[np.ndarray] = []

        def act(observation: np.ndarray, fields: dict[str, np.ndarray]) -> np.ndarray:
            step = len(feedforward)
            if step % (self._per_knot * repeat) == 0:
                self._improve(self._look_ahead(step * robot.dt) / seconds)
            output, now = self._spline(self._knots[None], step // repeat % self._per_knot), np.array([step])
            feedforward.append(controller.feedforward[active.rows(now)[0]] + controller.scale * output[0])
            return active.law(now, output)(fields.__getitem__)

        def check(step: StepResult) -> None:
            now = len(feedforward) * robot.dt
            if self._failed_at is not None:
                step.terminated[:] = now > self._failed_at + SHOWN_AFTER_FAILURE
            elif len(feedforward) % repeat == 0:
                state = actual.state()
                if actual.pay(step, state).ended[0]:
                    self._failed_at, self._cause = now, "terminated() ends the episode"
                elif (tracking := self._tracking(_reader(state))) and tracking.lost()[0]:
                    self._failed_at, self._cause = now, tracking.account(0)

        trajectory = roll_out(actual.sim, act, [self._seed], seconds, check)
        motion, period = trajectory.episode(0), self._sketch.period if self._sketch else 0
        period *= period < len(motion)
        rows = np.array([*feedforward, feedforward[-1]])[: len(motion)]
        followed = replace(controller, feedforward=rows, reference=Reference.of(motion, period))
        return Plan(trajectory, Guide(motion, period, followed), self._steps, self._failed_at, self._cause)

    def _tracking(self, read: Read) -> Tracking | None:
        robot, reference = self._actual.sim.robot, self._controller.reference
        return (
            Tracking(robot, reference, read, has_flight(robot, reference))
            if reference and self._weight
            else None
        )

    def _look_ahead(self, now: float) -> float:
        """Moves the knots on to this time. Returns the time that they reach."""
        end = now + self._horizon
        landings = [down + AFTER_LANDING for off, down in self._flights if off < end]
        end = min(max([end, *landings]), now + LONGEST_HORIZON)
        count = round((end - now) / (self._per_knot * self._actual.robot.dt)) + 1
        # New knots are on the sketch. Without one they hold the last pose.
        padded = np.pad(self._knots, [(0, count), (0, 0)], "constant" if self._sketch else "edge")
        self._knots = padded[1 : count + 1]
        return end

    def _spline(self, knots: np.ndarray, step: int) -> np.ndarray:
        knot, part = divmod(step, self._per_knot)
        return knots[:, knot] + (knots[:, knot + 1] - knots[:, knot]) * part / self._per_knot

    def _improve(self, share_seen: float) -> None:
        best = mean = self._knots
        # The first knots are nearly settled: earlier searches have seen them several times.
        noise = NOISE * self._reach * np.linspace(0.6, 1, len(best))[:, None]
        kept = self._count // SAMPLES_PER_ELITE
        weights = np.log(kept + 0.5) - np.log(np.arange(kept) + 1)
        hurried = self._failed_at or self._failed_searches >= HOPELESS or self._steps > self._most_steps
        # What is left of the steps must last to the end of the motion.
        ahead = self._steps < self._most_steps * min(share_seen, 1)
        worth = WORTH_A_PASS * (len(best) - 1) * self._per_knot * bool(self._sketch) if ahead else np.inf
        for done in range(1, (1 if hurried else MOST_PASSES) + 1):
            widths = np.exp(self._rng.uniform(np.log(LEAST_WIDTH), 0, (self._count, 1, 1)))
            tried = mean + noise * widths * self._rng.standard_normal((self._count, *best.shape))
            if self._rough:
                held = np.geomspace(*STEADY_WIDTHS, STEADY_SAMPLES)[:, None] * noise[0]
                tried[-STEADY_SAMPLES:] = (
                    best[0] + held * self._rng.standard_normal((STEADY_SAMPLES, best.shape[1]))
                )[:, None]
            tried = tried.clip(-self._reach, self._reach)
            tried[0], tried[1], tried[2] = best, mean, 0
            costs, failed = self._costs(tried)
            elite = np.argsort(costs)[:kept]
            best, mean = tried[elite[0]], np.average(tried[elite], 0, weights)
            if done >= LEAST_PASSES and not failed[elite[0]] and costs[elite[0]] > costs[0] - worth:
                break
        self._knots, self._failed_searches = best, (self._failed_searches + 1) * failed[elite[0]]

    def _costs(self, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each sample, and whether it fails."""
        env = self._samples
        env.copy_state(self._actual, 0)
        costs, failed = np.zeros(len(knots)), np.zeros(len(knots), bool)
        lag = np.zeros((len(knots), 5))
        for step in range((knots.shape[1] - 1) * self._per_knot):
            output = self._spline(knots, step)
            moved, state = env.move(torch.from_numpy(output)), env.state()
            paid, read = env.pay(moved, state), _reader(state)
            failed |= (ended := paid.ended.numpy())
            if tracking := self._tracking(read):
                failed |= tracking.lost()
                row = min(round(read("time")[0] / env.sim.robot.dt), len(self._rates) - 1)
                lag += (self._rates[row] - _rates(read, env.robot)) * env.robot.dt
                costs += self._weight * tracking.cost(lag[:, :3], lag[:, 3:], self._tumbles)
            costs += EFFORT_COST * np.square(output / self._reach).mean(1)
            costs += FAILED_STEP_COST * failed + ENDED_STEP_COST * ended - paid.terms.numpy().sum(0)
            self._steps += len(knots) * env.repeat
            self._on_step()
        return np.nan_to_num(costs + FAILURE_COST * failed, nan=np.inf), failed


def _reader(state: State) -> Read:
    return lambda field: getattr(state, field).numpy()


def _rates(read: Read, robot: Robot) -> np.ndarray:
    """(N, 5): how fast the body turns as a whole, which bending hardly changes, and travels along x and y."""
    places, speeds = (read(name)[:, robot.index("whole_body")] for name in ("part_pos", "part_vel"))
    places = places - places.mean(1, keepdims=True)
    spin = cross(places, speeds).sum(1) / (np.square(places).sum((1, 2))[:, None] + 1e-9)
    return np.hstack([spin, read("com_vel")[:, :2]])


def _flights(motion: Episode) -> list[tuple[float, float]]:
    """The times of each take-off and its landing."""
    if "z" not in motion.robot.freedoms:
        return []
    grounded = np.flatnonzero(motion.touching("whole_body")) * motion.dt
    return [(off, down) for off, down in pairwise(grounded) if down - off > KNOT_SECONDS]
