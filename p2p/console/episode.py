"""One live episode and who controls it, and the kind that is simulated."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from p2p.console.messages import Ending, Joystick, ManualInput
from p2p.console.policies import SHOWN_ERRORS, ActorCritic
from p2p.envs.robot import Robot
from p2p.envs.rollout import action_bounds
from p2p.envs.simulator import Simulator
from p2p.errors import InputError
from p2p.runner.episodes import Frame, Recording, Snapshot, read_frame
from p2p.store.episodes import Segment

if TYPE_CHECKING:
    from p2p.envs.mujoco.simulator import MujocoSimulator

UNRESOLVED = "A takeover is unresolved. Accept it or abandon it first."
VELOCITY_SECONDS = 0.3
"""The velocity shown is the mean over this long, as it swings with every stride."""
CRITIC_SECONDS, SILENT_CRITIC_SECONDS = 0.05, 2.0
"""How long a step waits for a critic's server, and how late that may be before the page says so."""


class CriticLate(Exception):
    def __init__(self, server: str, seconds: float) -> None:
        self.server, self.seconds = server, seconds


def wait_for_critic(server: str, seconds: float) -> None:
    if seconds > CRITIC_SECONDS:
        raise CriticLate(server, seconds)


def give_commands(sim: Simulator, commands: np.ndarray | None) -> None:
    """For the frames that are read from now on. With None they are drawn."""
    cast("MujocoSimulator", sim).commands = commands


@dataclass(frozen=True)
class Takeover:
    start: int
    snapshot: Snapshot


class LiveEpisode:
    """An episode whose actions the policy or a person chooses. `critic` may be `policy` itself."""

    def __init__(
        self,
        robot: Robot,
        seed: int,
        first: Frame,
        seconds: float,
        policy: ActorCritic,
        critic: ActorCritic | None,
    ) -> None:
        self.policy, self.critic = policy, critic
        self._bounds, self.most_steps = action_bounds(robot), max(round(seconds / robot.dt), 1)
        self.recording = Recording(robot, seed, [first])
        self.terms: list[dict[str, float]] = []
        """Per step, the stock reward's."""
        self.values: list[float | None] = [None]
        """Per frame, the critic's."""
        self.proposal: np.ndarray | None = None
        """The policy's action in the last frame, once it has been asked."""
        self.takeover: Takeover | None = None
        self.ended: Ending | None = None
        self.critic_fault = ""
        """It stays until the critic gives a value."""
        self.critic_off = False
        """It has failed, and is not asked."""
        self.critic_behind: int | None = None
        """The frame that it has yet to answer for. It is asked about no other meanwhile."""
        self.revised_from = 0
        """The first of `values` that a viewer may not have as it is now. Whoever sends them moves it on."""

    @property
    def frame(self) -> Frame:
        """The one to show."""
        return self.recording.frames[-1]

    def query_policy(self) -> np.ndarray:
        """Asks the policy and the critic about the last frame, unless that has been done."""
        if self.proposal is None:
            predict = self.policy.predict(self.recording.frames)
            assert predict.action is not None
            self.proposal = np.clip(predict.action, *self._bounds).astype(np.float32)
            if self.critic is self.policy:
                self.values[-1] = predict.value
            elif self.critic_behind is None:
                self._query_critic(self.recording.steps)
        return self.proposal

    def poll_critic(self) -> bool:
        """Takes a late answer, if it has come. Returns whether there is anything new to show."""
        if self.critic_behind is None:
            return False
        before = self.critic_fault
        self._query_critic(self.critic_behind)
        return self.critic_behind is None or self.critic_fault != before

    def _query_critic(self, index: int) -> None:
        if self.critic is None or self.critic_off:
            return
        self.critic_behind = None
        try:
            self.values[index] = self.critic.predict(self.recording.frames[: index + 1]).value
        except CriticLate as late:
            self.critic_behind = index
            if late.seconds > SILENT_CRITIC_SECONDS:
                self.critic_fault = f"{late.server} has yet to answer, so the plot has a gap."
        except SHOWN_ERRORS as error:  # the episode is as good without it
            self.critic_fault, self.critic_off = str(error), True
        else:
            self.revised_from = min(self.revised_from, index)
            if self.values[index] is not None:
                self.critic_fault = ""

    def _choose(self, hand: ManualInput) -> np.ndarray:
        proposal = self.query_policy()
        if not self.takeover:
            return proposal
        given = np.array(hand.values or np.zeros_like(proposal))
        return np.clip(given + proposal * (hand.mode == "offset"), *self._bounds).astype(np.float32)

    def _record(self, frame: Frame, terms: dict[str, float]) -> None:
        self.recording.proposed.append(self.query_policy())
        self.recording.frames.append(frame)
        self.terms.append(terms)
        self.values.append(None)
        self.proposal = None
        if self.recording.steps == self.most_steps:
            self.ended = "time"

    def accept(self) -> None:
        takeover, recording = self._resolve(), self.recording
        if recording.steps > takeover.start:
            recording.segments.append(Segment(start=takeover.start, end=recording.steps))
            recording.snapshots.append(takeover.snapshot)

    def require_resolved(self) -> None:
        if self.takeover:
            raise InputError(UNRESOLVED)

    def close(self) -> None:
        """Release the policy and the critic. A simulated episode can go on afterwards."""
        for actor_critic in filter(None, (self.policy, self.critic)):
            actor_critic.close()
        self.critic_behind = None

    def _resolve(self) -> Takeover:
        if self.takeover is None:
            raise InputError("The policy is in control, so there is no takeover to resolve.")
        # Forget the proposal, so that a server plans from here and drops the rest of its action chunk.
        takeover, self.takeover, self.proposal = self.takeover, None, None
        return takeover


class SimulatedEpisode(LiveEpisode):
    """With `stock`, the environment's own reward and termination apply."""

    def __init__(
        self,
        sim: Simulator,
        seed: int,
        seconds: float,
        stock: bool,
        policy: ActorCritic,
        critic: ActorCritic | None,
        joystick: Joystick,
    ) -> None:
        self._sim, self._stock = sim, stock
        sim.reset(np.arange(1), [seed])
        give_commands(sim, joystick.commands(sim.robot))
        super().__init__(sim.robot, seed, read_frame(sim), seconds, policy, critic)

    def step(self, hand: ManualInput, joystick: Joystick) -> None:
        """The policy reads the joystick in the frame that this leads to."""
        if self.ended:
            raise InputError("The episode is over. Save it, or start another.")
        step = self._sim.step(self._choose(hand)[None])
        if step.diverged[0]:
            self.ended = "diverged"
            return
        give_commands(self._sim, joystick.commands(self._sim.robot))
        terms = {name: float(values[0]) for name, values in step.terms.items() if self._stock}
        self._record(read_frame(self._sim), terms)
        if self._stock and step.terminated[0]:
            self.ended = "terminated"
        self.query_policy()

    def velocity(self) -> list[float]:
        """What a `VELOCITY` command asks for, as it was reached."""
        recent = self.recording.frames[-max(round(VELOCITY_SECONDS / self._sim.robot.dt), 1) :]
        linear, angular, yaw = (
            np.concatenate([frame[name] for frame in recent]) for name in ("com_vel", "root_ang_vel", "yaw")
        )
        (x, y, _), cos, sin = linear.T, np.cos(yaw), np.sin(yaw)
        return np.mean([x * cos + y * sin, y * cos - x * sin, angular[:, 2]], axis=1).tolist()

    def intervene(self) -> None:
        if self.ended:
            raise InputError("The episode is over, so there is nothing to take over. Start another.")
        self.takeover = self.takeover or Takeover(self.recording.steps, self._sim.snapshot())

    def abandon(self) -> None:
        takeover, recording = self._resolve(), self.recording
        self._sim.restore(takeover.snapshot)
        del recording.frames[takeover.start + 1 :], self.values[takeover.start + 1 :]
        del recording.proposed[takeover.start :], self.terms[takeover.start :]
        self.ended, self.revised_from = None, min(self.revised_from, takeover.start)
        if (self.critic_behind or 0) > takeover.start:
            self.critic_behind = None
