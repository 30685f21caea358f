"""What each of a viewer's commands does to the live episode. Timing is left to `live`."""

from dataclasses import replace
from typing import assert_never

from p2p.console import saved_episodes
from p2p.console.context import ConsoleContext, default_iteration
from p2p.console.episode import LiveEpisode, SimulatedEpisode, wait_for_critic
from p2p.console.live_view import LiveView
from p2p.console.messages import (
    MAX_SECONDS,
    Begin,
    EpisodeSetup,
    EpisodeStatus,
    Joystick,
    ManualInput,
    Move,
    Pace,
    Press,
    SetView,
    Steer,
)
from p2p.console.policies import SHOWN_ERRORS, SetupError
from p2p.console.robot_episode import RobotEpisode
from p2p.console.robot_link import Servos
from p2p.console.unsaved import Unsaved
from p2p.errors import InputError
from p2p.workers.errors import JobFailed

DRAWN = Joystick(drawn=True)
MOVES = ("play", "step", "intervene")
STOPPED = "Stop was pressed, or the page was hidden."
REAL_TIME = "A robot runs in real time, so it has no single steps and no slow motion."


def first_setup(ctx: ConsoleContext, iteration: int | None = None) -> EpisodeSetup | None:
    """An iteration's policy and critic, by default the best's, for as long as it was evaluated."""
    history = ctx.session.history
    if (iteration := iteration or default_iteration(history)) is None:
        return None
    made = history.evaluations[ctx.evaluation_of(iteration)].made
    seconds = history.criteria.seconds if history.version else made.seconds or ctx.robot.episode_seconds
    return EpisodeSetup(policy=iteration, critic=iteration, seconds=min(seconds, MAX_SECONDS))


class Console:
    """Applies commands, in one thread. One that fails, or whose wait is ended, leaves the episode whole."""

    def __init__(self, ctx: ConsoleContext) -> None:
        self._ctx, self.view = ctx, LiveView(ctx.renderer())
        self.episode: SimulatedEpisode | RobotEpisode | None = None
        self.playing, self.speed, self.hand, self.serial = False, 1.0, ManualInput(), 0
        self.joystick, self._follows = Joystick(), False
        self.fault: Exception | None = None
        """Why the episode did not start or its policy failed, until that works or the setup changes."""
        left = Unsaved.take(ctx.session)
        self.asked: EpisodeSetup | None = left.setup if left else None
        self.notice = left.notice if left else ""
        self._recorded = False
        """Whether `Unsaved` tells of the live episode."""
        self.saved: list[int] = []

    @property
    def robot(self) -> RobotEpisode | None:
        """The live episode, if it is on a robot."""
        return self.episode if isinstance(self.episode, RobotEpisode) else None

    def handle(self, command: Begin | Press | Move | Steer | Pace | SetView) -> None:
        match command:
            case Begin():
                self._begin(command.setup)
            case Press():
                self._press(command)
            case Move():
                if len(command.hand.values) not in (0, count := len(self._ctx.robot.actuators)):
                    raise InputError(f"An action has {count} numbers, not {len(command.hand.values)}.")
                self.hand = command.hand
            case Steer():
                given, count = len(command.joystick.values), sum(c.size for c in self._ctx.robot.commands)
                if given not in (0, count):
                    raise InputError(f"The robot's commands have {count} numbers, not {given}.")
                self.joystick = command.joystick
            case Pace():
                if self.robot and command.speed != 1:
                    raise InputError(REAL_TIME)
                self.speed = command.speed
            case SetView():
                self.view.camera, self.view.fault = command.view, ""

    @property
    def steps(self) -> int:
        return self.episode.recording.steps if self.episode else 0

    @property
    def unused(self) -> bool:
        """Whether another episode could take the live one's place with nothing lost."""
        return self.episode is None or not (self.episode.recording.steps or self.episode.takeover)

    def new_setup(self, press: Press) -> EpisodeSetup | None:
        """The one that the press is meant for, unless the live episode has it."""
        if press.do not in MOVES:
            return None
        if self.episode is None:
            return press.setup or self.asked
        return press.setup if press.setup != self._setup else None

    def _press(self, press: Press) -> None:
        if press.do == "pause":
            self.pause(STOPPED)
            return
        if setup := self.new_setup(press):
            if not self.unused:
                raise InputError("This episode has other settings. Start a new one with these.")
            self._begin(setup)
        if (episode := self.episode) is None:
            raise InputError("No episode has started. Choose a policy, and start one.")
        if press.do in MOVES and not self._recorded:
            Unsaved(setup=self._setup).write(self._ctx.session)
            self._recorded, self.notice = True, ""
        match press.do:
            case "home":
                if not isinstance(episode, RobotEpisode):
                    raise InputError("Home is for a robot. Start an episode with its address.")
                episode.home()
            case "play":
                if isinstance(episode, RobotEpisode):
                    episode.play()
                episode.critic_off, self.view.fault = False, ""
                self.playing = not episode.ended
            case "step":
                self.playing = False
                self.step()
            case "intervene":
                episode.intervene()
            case "accept":
                episode.accept()
            case "abandon":
                if isinstance(episode, SimulatedEpisode):
                    episode.abandon()
                self.pause(STOPPED)
            case "save":
                self._save(episode)
            case _:
                assert_never(press.do)

    def step(self) -> None:
        if not isinstance(self.episode, SimulatedEpisode):
            raise InputError(REAL_TIME)
        try:
            self.episode.step(self.hand, self.joystick if self._follows else DRAWN)
            self.fault = None
        except (SetupError, JobFailed) as error:
            self.fault = error
            raise
        finally:
            self.playing = self.playing and not self.episode.ended

    def pause(self, reason: str) -> None:
        """A robot cannot pause, so it goes to damping."""
        self.playing = False
        if self.robot:
            self.robot.stop(reason)

    def let_go(self) -> None:
        """A key that was down when the viewer left must not stay down."""
        self.hand, self.joystick = ManualInput(mode=self.hand.mode), Joystick(drawn=self.joystick.drawn)

    def _begin(self, setup: EpisodeSetup) -> None:
        ctx = self._ctx
        if self.robot:  # it takes one console at a time, and nothing answers it while a policy loads
            self.robot.close()
            self.playing = False
        if self.episode:
            self.episode.require_resolved()
        if self.episode and self.unused:  # or Play would run it, should the new one fail to start
            self._discard()
        self.fault = self.fault if setup == self.asked else None
        self.asked, self.playing = setup, False
        ctx.session.catch_up()
        try:
            best = default_iteration(ctx.session.history)
            iteration = setup.policy if isinstance(setup.policy, int) else best
            evaluation = None if iteration is None else ctx.evaluation_of(iteration)
            follows = isinstance(setup.policy, int) and ctx.follows_commands(evaluation)
            episode = self._on_robot(setup, setup.robot) if setup.robot else self._simulated(setup, follows)
        except SHOWN_ERRORS as error:
            self.fault = error
            raise
        self._discard()
        self.episode, self._setup, self._evaluation, self.serial = episode, setup, evaluation, self.serial + 1
        self._follows, self.speed, self.fault = follows, 1.0 if setup.robot else self.speed, None

    def _discard(self) -> None:
        if self.episode:
            self.episode.close()
        if self._recorded:
            Unsaved.clear(self._ctx.session)
        self.episode, self._recorded = None, False

    def _simulated(self, setup: EpisodeSetup, follows: bool) -> SimulatedEpisode:
        ctx, both = self._ctx, setup.critic == setup.policy
        self.view.wait()
        renderer = self.view.renderer if setup.pictures else None
        policy = ctx.actor_critic(setup.policy, renderer, setup.mapping, acts=True, values=both)
        critic = policy if both else None
        if setup.critic is not None and not both:
            hurried = replace(ctx, on_wait=wait_for_critic)
            critic = hurried.actor_critic(setup.critic, renderer, setup.mapping, acts=False, values=True)
        request = ctx.session.history.request
        stock = request.kind == "train" and request.reward is None
        # As `stock` it gives the full observation, of which a trained policy reads what it was trained on.
        sim, joystick = ctx.jobs.env.open(1, stock=True), self.joystick if follows else DRAWN
        episode = SimulatedEpisode(sim, setup.seed, setup.seconds, stock, policy, critic, joystick)
        try:
            episode.query_policy()
        except Exception:
            episode.close()
            raise
        return episode

    def _on_robot(self, setup: EpisodeSetup, address: str) -> RobotEpisode:
        ctx = self._ctx
        if not isinstance(setup.policy, int):
            raise SetupError(
                "A server may answer too late for a robot. Choose an iteration's policy.", "robot"
            )
        policy = ctx.trained_policy(ctx.evaluation_of(setup.policy))
        try:
            return RobotEpisode(
                ctx.jobs.env, Servos.of(ctx.robot), address, setup.seconds, policy, ctx.on_wait
            )
        except Exception as error:
            policy.close()
            if isinstance(error, JobFailed) or not isinstance(error, SHOWN_ERRORS):
                raise
            raise SetupError(str(error), "robot") from error

    def _save(self, episode: LiveEpisode) -> None:
        self._store(episode)
        self._begin(self._setup.model_copy(update={"seed": (self._setup.seed + 1) % 2**31}))

    def _store(self, episode: LiveEpisode) -> None:
        self.pause("The episode was saved.")
        episode.require_resolved()
        self.saved.append(
            saved_episodes.save(
                self._ctx.session, episode.recording, episode.terms, self._evaluation, self._setup
            )
        )
        self._discard()  # even if the next cannot start, this one must not be saved twice

    def close(self) -> None:
        """Saves an episode that has accepted takeovers or ran on a robot, which no seed would bring back."""
        self.release()
        if (episode := self.episode) is None or not episode.recording.steps:
            self._discard()
        elif episode.recording.segments or self.robot:
            left = Unsaved(setup=self._setup, open_takeover=bool(episode.takeover))
            if episode.takeover and isinstance(episode, SimulatedEpisode):
                episode.abandon()
            self._store(episode)
            left.saved_as = self.saved[-1]
            left.write(self._ctx.session)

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
            commands=episode.frame["commands"][0].tolist() if self._follows else None,
            velocity=episode.velocity() if self._follows and isinstance(episode, SimulatedEpisode) else None,
            robot=self.robot.status() if self.robot else None,
        )

    def jpeg(self) -> bytes:
        """The same object for as long as the picture is the same. Empty if there is none."""
        return self.view.jpeg(self.episode.frame, wait=not self.robot) if self.episode else b""

    def release(self) -> None:
        """Ends its workers and connections. All but a robot's come back when they are needed."""
        if self.episode:
            self.episode.close()
        self.view.close()
