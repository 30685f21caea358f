"""One live episode, who controls it, and what each command does to it. Timing is left to `live`."""

import io
from dataclasses import dataclass
from typing import assert_never

import numpy as np

from p2p.console import saved_episodes
from p2p.console.clients import LIVE_SIZE
from p2p.console.context import ConsoleContext, default_iteration
from p2p.console.messages import (
    MAX_SECONDS,
    Begin,
    Ending,
    EpisodeSetup,
    EpisodeStatus,
    ManualInput,
    Move,
    Pace,
    Press,
    SetView,
)
from p2p.console.openpi import checked_address
from p2p.console.policies import SHOWN_ERRORS, ActorCritic
from p2p.envs.rollout import action_bounds
from p2p.envs.shot import Camera
from p2p.envs.simulator import Simulator
from p2p.errors import InputError
from p2p.runner.episodes import Frame, Recording, Snapshot, read_frame
from p2p.store.episodes import Segment

UNRESOLVED = "A takeover is unresolved. Accept it or abandon it first."
JPEG_QUALITY = 85


@dataclass(frozen=True)
class Takeover:
    start: int
    snapshot: Snapshot


class LiveEpisode:
    """An episode that the policy or a person steps.

    `critic` may be `policy` itself. With `stock`, the environment's own reward and termination apply.
    """

    def __init__(
        self,
        sim: Simulator,
        seed: int,
        seconds: float,
        stock: bool,
        policy: ActorCritic,
        critic: ActorCritic | None,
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

    def query_policy(self) -> np.ndarray:
        """Asks the policy and the critic about the last frame, unless that has been done."""
        if self.proposal is None:
            predict = self.policy.predict(self.recording.frames)
            assert predict.action is not None
            self.proposal = np.clip(predict.action, *self._bounds).astype(np.float32)
            if self.critic is self.policy:
                self.values[-1] = predict.value
            elif self.critic and not self.critic_fault:
                try:
                    self.values[-1] = self.critic.predict(self.recording.frames).value
                except SHOWN_ERRORS as error:  # the episode is as good without it
                    self.critic_fault = str(error)
        return self.proposal

    def step(self, hand: ManualInput) -> None:
        if self.ended:
            raise InputError("The episode is over. Save it, or start another.")
        action = proposal = self.query_policy()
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
        self.query_policy()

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
        """Release the policy and the critic. The episode can go on afterwards."""
        for actor_critic in filter(None, (self.policy, self.critic)):
            actor_critic.close()

    def _resolve(self) -> Takeover:
        if self.takeover is None:
            raise InputError("The policy is in control, so there is no takeover to resolve.")
        # Forget the proposal, so that a server plans from here and drops the rest of its action chunk.
        takeover, self.takeover, self.proposal = self.takeover, None, None
        return takeover


def first_setup(ctx: ConsoleContext, iteration: int | None = None) -> EpisodeSetup | None:
    """An iteration's policy and critic, by default the best's, for as long as it was evaluated."""
    history = ctx.session.history
    if (iteration := iteration or default_iteration(history)) is None:
        return None
    made = history.evaluations[ctx.evaluation_of(iteration)].made
    seconds = history.criteria.seconds if history.version else made.seconds or ctx.robot.episode_seconds
    return EpisodeSetup(policy=iteration, critic=iteration, seconds=min(seconds, MAX_SECONDS))


class Console:
    """Applies commands, in one thread. One that raises any of `SHOWN_ERRORS` leaves the episode whole."""

    def __init__(self, ctx: ConsoleContext) -> None:
        self._ctx, self._renderer = ctx, ctx.renderer()
        self.episode: LiveEpisode | None = None
        self.playing, self.speed, self.hand, self.serial = False, 1.0, ManualInput(), 0
        self.view: Camera = "default"
        self._asked: EpisodeSetup | None = None
        self.saved: list[int] = []
        self.picture_fault = ""
        self._drawn: tuple[Frame, Camera, bytes] | None = None

    def handle(self, command: Begin | Press | Move | Pace | SetView) -> None:
        match command:
            case Begin():
                self._begin(command.setup)
            case Press():
                self._press(command)
            case Move():
                if len(command.hand.values) not in (0, count := len(self._ctx.robot.actuators)):
                    raise InputError(f"An action has {count} numbers, not {len(command.hand.values)}.")
                self.hand = command.hand
            case Pace():
                self.speed = command.speed
            case SetView():
                self.view, self.picture_fault = command.view, ""

    @property
    def unused(self) -> bool:
        """Whether another episode could take the live one's place with nothing lost."""
        return self.episode is None or not (self.episode.recording.steps or self.episode.takeover)

    def new_setup(self, press: Press) -> EpisodeSetup | None:
        """The one that the press is meant for, unless the live episode has it."""
        if press.do not in ("play", "step", "intervene"):
            return None
        if self.episode is None:
            return press.setup or self._asked
        return press.setup if press.setup != self._setup else None

    def _press(self, press: Press) -> None:
        if press.do == "pause":
            self.playing = False
            return
        if setup := self.new_setup(press):
            if not self.unused:
                raise InputError("This episode has other settings. Start a new one with these.")
            self._begin(setup)
        if (episode := self.episode) is None:
            raise InputError("No episode has started. Choose a policy, and start one.")
        match press.do:
            case "play":
                episode.critic_fault = self.picture_fault = ""
                self.playing = not episode.ended
            case "step":
                self.playing = False
                episode.step(self.hand)
            case "intervene":
                episode.intervene()
            case "accept":
                episode.accept()
            case "abandon":
                episode.abandon()
                self.playing = False
            case "save":
                self._save(episode)
            case _:
                assert_never(press.do)

    def _begin(self, setup: EpisodeSetup) -> None:
        ctx, renderer = self._ctx, self._renderer if setup.pictures else None
        if self.episode:
            self.episode.require_resolved()
        if self.episode and self.unused:  # or Play would run it, should the new one fail to start
            self.episode.close()
            self.episode = None
        self._asked = setup
        self.playing, both = False, setup.critic == setup.policy
        ctx.session.catch_up()
        iteration = setup.policy if isinstance(setup.policy, int) else default_iteration(ctx.session.history)
        evaluation = None if iteration is None else ctx.evaluation_of(iteration)
        policy = ctx.actor_critic(setup.policy, renderer, acts=True, values=both)
        critic = policy if both else None
        if setup.critic is not None and not both:
            critic = ctx.actor_critic(setup.critic, renderer, acts=False, values=True)
        request = ctx.session.history.request
        stock = request.kind == "train" and request.reward is None
        # As `stock` it gives the full observation, of which a trained policy reads what it was trained on.
        episode = LiveEpisode(
            ctx.jobs.env.open(1, stock=True), setup.seed, setup.seconds, stock, policy, critic
        )
        try:
            episode.query_policy()
        except SHOWN_ERRORS:
            episode.close()
            raise
        if self.episode:
            self.episode.close()
        self.episode, self._setup, self._evaluation, self.serial = episode, setup, evaluation, self.serial + 1

    def _save(self, episode: LiveEpisode) -> None:
        self._store(episode)
        self._begin(self._setup.model_copy(update={"seed": (self._setup.seed + 1) % 2**31}))

    def _store(self, episode: LiveEpisode) -> None:
        setup, self.playing = self._setup, False
        server = checked_address(setup.policy) if isinstance(setup.policy, str) else None
        episode.require_resolved()
        number = saved_episodes.save(
            self._ctx.session, episode.recording, episode.terms, self._evaluation, server, setup.pictures
        )
        self.saved.append(number)
        # Even if the next cannot start, this one must not be saved twice.
        episode.close()
        self.episode = None

    def close(self) -> None:
        """Saves an episode with accepted takeovers, which no seed would bring back."""
        self.release()
        if self.episode and self.episode.recording.segments:
            if self.episode.takeover:
                self.episode.abandon()
            self._store(self.episode)

    def progress(self, values_from: int) -> EpisodeStatus | None:
        if (episode := self.episode) is None:
            return None
        recording = episode.recording
        action = recording.frames[-1]["action"][0]
        return EpisodeStatus(
            serial=self.serial,
            setup=self._setup,
            dt=recording.robot.dt,
            steps=recording.steps,
            most_steps=episode.most_steps,
            segments=recording.segments,
            takeover=episode.takeover.start if episode.takeover else None,
            ended=episode.ended,
            action=action.tolist(),
            proposed=(recording.proposed[-1] if recording.steps else action).tolist(),
            values_from=values_from,
            values=episode.values[values_from:],
        )

    def jpeg(self) -> bytes:
        """The same object for as long as the picture is the same. Empty if there is none."""
        if self.episode is None or self.picture_fault:
            return b""
        frame = self.episode.recording.frames[-1]
        if not (self._drawn and self._drawn[0] is frame and self._drawn[1] == self.view):
            try:
                self._renderer.picture(frame, self.view, LIVE_SIZE).save(
                    file := io.BytesIO(), "JPEG", quality=JPEG_QUALITY
                )
            except SHOWN_ERRORS as error:  # the plot and the controls work without it
                self.picture_fault = str(error)
                return b""
            self._drawn = frame, self.view, file.getvalue()
        return self._drawn[2]

    def release(self) -> None:
        """Ends its workers and connections. They come back when they are needed."""
        self._renderer.close()
        if self.episode:
            self.episode.close()
