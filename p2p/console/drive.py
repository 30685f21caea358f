"""One live episode, and who is in control of it. It knows nothing of clocks or browsers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from p2p.console.policies import FAULTS, Mind
from p2p.envs.rollout import action_bounds
from p2p.envs.simulator import Simulator
from p2p.errors import InputError
from p2p.runner.recording import Recording, Snapshot, read_frame
from p2p.store.episodes import Segment

Ending = Literal["time", "terminated", "diverged"]
UNRESOLVED = "A takeover is unresolved. Accept it or abandon it first."


class Hand(BaseModel):
    """What the person's controls say: the action itself, or what to add to the policy's."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    mode: Literal["offset", "absolute"] = "offset"
    values: list[float] = Field([], max_length=1024)
    """One for each actuator, in its own units. Empty: all zero."""


@dataclass(frozen=True)
class Takeover:
    start: int
    snapshot: Snapshot


class Drive:
    """`critic` may be `policy` itself. With `stock`, the environment's own reward and termination apply."""

    def __init__(
        self, sim: Simulator, seed: int, seconds: float, stock: bool, policy: Mind, critic: Mind | None
    ) -> None:
        self._sim, self._stock, self.policy, self.critic = sim, stock, policy, critic
        self._bounds, self.most_steps = action_bounds(sim.robot), max(round(seconds / sim.robot.dt), 1)
        sim.reset(np.arange(1), [seed])
        self.recording = Recording(sim.robot, seed, [read_frame(sim)])
        self.terms: list[dict[str, float]] = []
        """Per step, the stock reward's."""
        self.values: list[float | None] = [None]
        """Per frame, the critic's."""
        self.proposal: np.ndarray | None = None
        """The policy's action in the last frame, once it has been asked."""
        self.takeover: Takeover | None = None
        self.ended: Ending | None = None
        self.critic_fault = ""
        """The critic is not asked while this is set."""

    def consult(self) -> np.ndarray:
        """Asks the policy and the critic about the last frame, unless that has been done."""
        if self.proposal is None:
            opinion = self.policy.opinion(self.recording.frames)
            assert opinion.action is not None
            self.proposal = np.clip(opinion.action, *self._bounds).astype(np.float32)
            if self.critic is self.policy:
                self.values[-1] = opinion.value
            elif self.critic and not self.critic_fault:
                try:
                    self.values[-1] = self.critic.opinion(self.recording.frames).value
                except FAULTS as error:  # the episode is as good without it
                    self.critic_fault = str(error)
        return self.proposal

    def step(self, hand: Hand) -> None:
        if self.ended:
            raise InputError("The episode is over. Save it, or start another.")
        action = proposal = self.consult()
        if self.takeover:
            given = np.array(hand.values or np.zeros_like(proposal))
            action = np.clip(given + proposal * (hand.mode == "offset"), *self._bounds).astype(np.float32)
        step = self._sim.step(action[None])
        if step.diverged[0]:
            self.ended = "diverged"
            return
        self.recording.frames.append(read_frame(self._sim))
        self.recording.proposed.append(proposal)
        self.terms.append({name: float(values[0]) for name, values in step.terms.items() if self._stock})
        self.values.append(None)
        self.proposal = None
        if self._stock and step.terminated[0]:
            self.ended = "terminated"
        elif self.recording.steps == self.most_steps:
            self.ended = "time"
        self.consult()

    def intervene(self) -> None:
        if self.ended:
            raise InputError("The episode is over, so there is nothing to take over. Start another.")
        self.takeover = self.takeover or Takeover(self.recording.steps, self._sim.snapshot())

    def accept(self) -> None:
        takeover, recording = self._resolve(), self.recording
        if recording.steps > takeover.start:
            recording.segments.append(Segment(start=takeover.start, end=recording.steps))
            recording.snapshots.append(takeover.snapshot)

    def abandon(self) -> None:
        takeover, recording = self._resolve(), self.recording
        self._sim.restore(takeover.snapshot)
        del recording.frames[takeover.start + 1 :], self.values[takeover.start + 1 :]
        del recording.proposed[takeover.start :], self.terms[takeover.start :]
        self.ended = None

    def require_resolved(self) -> None:
        if self.takeover:
            raise InputError(UNRESOLVED)

    def close(self) -> None:
        """The episode can go on afterwards."""
        for mind in filter(None, (self.policy, self.critic)):
            mind.close()

    def _resolve(self) -> Takeover:
        if self.takeover is None:
            raise InputError("The policy is in control, so there is no takeover to resolve.")
        # Asked again, a server plans from here, rather than going on with a chunk from before.
        takeover, self.takeover, self.proposal = self.takeover, None, None
        return takeover
