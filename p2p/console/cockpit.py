"""What each command does to a session's live episode."""

import io
from typing import assert_never

from p2p.console import saving
from p2p.console.cameras import LIVE_SIZE
from p2p.console.drive import Drive, Hand
from p2p.console.kit import Kit, foremost
from p2p.console.messages import MAX_SECONDS, Begin, Look, Move, Pace, Press, Progress, Setup
from p2p.console.openpi import checked_address
from p2p.console.policies import FAULTS
from p2p.envs.shot import Camera
from p2p.errors import InputError
from p2p.runner.recording import Frame

JPEG_QUALITY = 85


def first_setup(kit: Kit, iteration: int | None = None) -> Setup | None:
    """An iteration's policy and critic, by default the best's, for as long as it was evaluated."""
    history = kit.session.history
    if (iteration := iteration or foremost(history)) is None:
        return None
    made = history.evaluations[kit.evaluation_of(iteration)].made
    seconds = history.criteria.seconds if history.version else made.seconds or kit.robot.episode_seconds
    return Setup(policy=iteration, critic=iteration, seconds=min(seconds, MAX_SECONDS))


class Cockpit:
    """For one thread. A command that raises one of `FAULTS` leaves the episode whole."""

    def __init__(self, kit: Kit) -> None:
        self._kit, self._viewfinder = kit, kit.viewfinder()
        self.drive: Drive | None = None
        self.playing, self.speed, self.hand, self.serial = False, 1.0, Hand(), 0
        self.view: Camera = "default"
        self._asked: Setup | None = None
        self.saved: list[int] = []
        self.picture_fault = ""
        self._drawn: tuple[Frame, Camera, bytes] | None = None

    def obey(self, command: Begin | Press | Move | Pace | Look) -> None:
        match command:
            case Begin():
                self._begin(command.setup)
            case Press():
                self._press(command)
            case Move():
                if len(command.hand.values) not in (0, count := len(self._kit.robot.actuators)):
                    raise InputError(f"An action has {count} numbers, not {len(command.hand.values)}.")
                self.hand = command.hand
            case Pace():
                self.speed = command.speed
            case Look():
                self.view, self.picture_fault = command.view, ""

    @property
    def unused(self) -> bool:
        """Whether another episode could take the live one's place with nothing lost."""
        return self.drive is None or not (self.drive.recording.steps or self.drive.takeover)

    def new_setup(self, press: Press) -> Setup | None:
        """The one that the press is meant for, unless the live episode has it."""
        if press.do not in ("play", "step", "intervene"):
            return None
        if self.drive is None:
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
        if (drive := self.drive) is None:
            raise InputError("No episode has started. Choose a policy, and start one.")
        match press.do:
            case "play":
                drive.critic_fault = self.picture_fault = ""
                self.playing = not drive.ended
            case "step":
                self.playing = False
                drive.step(self.hand)
            case "intervene":
                drive.intervene()
            case "accept":
                drive.accept()
            case "abandon":
                drive.abandon()
                self.playing = False
            case "save":
                self._save(drive)
            case _:
                assert_never(press.do)

    def _begin(self, setup: Setup) -> None:
        kit, seeing = self._kit, self._viewfinder if setup.pictures else None
        if self.drive:
            self.drive.require_resolved()
        if self.drive and self.unused:  # or Play would run it, should the new one fail to start
            self.drive.close()
            self.drive = None
        self._asked = setup
        self.playing, both = False, setup.critic == setup.policy
        kit.session.catch_up()
        iteration = setup.policy if isinstance(setup.policy, int) else foremost(kit.session.history)
        evaluation = None if iteration is None else kit.evaluation_of(iteration)
        policy = kit.mind(setup.policy, seeing, acts=True, values=both)
        critic = policy if both else None
        if setup.critic is not None and not both:
            critic = kit.mind(setup.critic, seeing, acts=False, values=True)
        request = kit.session.history.request
        stock = request.kind == "train" and request.reward is None
        # As `stock` it gives the full observation, of which a trained policy reads what it was trained on.
        drive = Drive(kit.jobs.env.open(1, stock=True), setup.seed, setup.seconds, stock, policy, critic)
        try:
            drive.consult()
        except FAULTS:
            drive.close()
            raise
        if self.drive:
            self.drive.close()
        self.drive, self._setup, self._evaluation, self.serial = drive, setup, evaluation, self.serial + 1

    def _save(self, drive: Drive) -> None:
        self._store(drive)
        self._begin(self._setup.model_copy(update={"seed": (self._setup.seed + 1) % 2**31}))

    def _store(self, drive: Drive) -> None:
        setup, self.playing = self._setup, False
        server = checked_address(setup.policy) if isinstance(setup.policy, str) else None
        self.saved.append(saving.save(self._kit.session, drive, self._evaluation, server, setup.pictures))
        # Even if the next cannot start, this one must not be saved twice.
        drive.close()
        self.drive = None

    def close(self) -> None:
        """Saves an episode with accepted takeovers, which no seed would bring back."""
        self.rest()
        if self.drive and self.drive.recording.segments:
            if self.drive.takeover:
                self.drive.abandon()
            self._store(self.drive)

    def progress(self, values_from: int) -> Progress | None:
        if (drive := self.drive) is None:
            return None
        recording = drive.recording
        action = recording.frames[-1]["action"][0]
        return Progress(
            serial=self.serial,
            setup=self._setup,
            dt=recording.robot.dt,
            steps=recording.steps,
            most_steps=drive.most_steps,
            segments=recording.segments,
            takeover=drive.takeover.start if drive.takeover else None,
            ended=drive.ended,
            action=action.tolist(),
            proposed=(recording.proposed[-1] if recording.steps else action).tolist(),
            values_from=values_from,
            values=drive.values[values_from:],
        )

    def jpeg(self) -> bytes:
        """The same object for as long as the picture is the same. Empty if there is none."""
        if self.drive is None or self.picture_fault:
            return b""
        frame = self.drive.recording.frames[-1]
        if not (self._drawn and self._drawn[0] is frame and self._drawn[1] == self.view):
            try:
                self._viewfinder.picture(frame, self.view, LIVE_SIZE).save(
                    file := io.BytesIO(), "JPEG", quality=JPEG_QUALITY
                )
            except FAULTS as error:  # the plot and the controls work without it
                self.picture_fault = str(error)
                return b""
            self._drawn = frame, self.view, file.getvalue()
        return self._drawn[2]

    def rest(self) -> None:
        """Ends its workers and connections. They come back when they are needed."""
        self._viewfinder.close()
        if self.drive:
            self.drive.close()
