"""A policy or a critic that runs elsewhere, held to the robot's shapes."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import ImageOps

from p2p.console.cameras import Viewfinder
from p2p.console.openpi import Server, ServerFault
from p2p.console.policies import Opinion
from p2p.envs.robot import Robot
from p2p.runner.recording import Frame

PICTURE_SIZE = (224, 224)
VALUE_SECONDS = 0.1
"""A critic alone is asked this often, so that a slow one does not hold up every step."""


class Outside:
    """A reply's chunk of actions is played to its end, unless the episode is rewound or control changes."""

    def __init__(
        self, address: str, robot: Robot, prompt: str, viewfinder: Viewfinder | None, acts: bool, values: bool
    ) -> None:
        self._server = Server(address, "policy" if acts else "critic")
        self._robot, self._prompt, self._viewfinder = robot, prompt, viewfinder
        self._acts, self._values = acts, values
        self._ahead: deque[np.ndarray | None] = deque()
        self._last: Frame | None = None

    def opinion(self, frames: Sequence[Frame]) -> Opinion:
        follows = len(frames) > 1 and frames[-2] is self._last
        self._last, value = None, None
        if not (follows and self._ahead):
            reply = self._ask(frames[-1])
            skipped = [None] * max(round(VALUE_SECONDS / self._robot.dt), 1)
            self._ahead = deque(self._actions(reply) if self._acts else skipped)
            value = self._value(reply) if self._values else None
        self._last = frames[-1]
        return Opinion(self._ahead.popleft(), value)

    def close(self) -> None:
        self._server.close()

    def _ask(self, frame: Frame) -> dict[Any, Any]:
        state, robot = frame["observation"][0].astype(np.float32), self._robot
        for key, size, what in (
            ("state_dim", len(state), "observation"),
            ("action_dim", len(robot.actuators), "action"),
        ):
            if not np.array_equal(np.ravel(stated := self._server.metadata().get(key, size)), [size]):
                self.close()
                raise self._fault(
                    f"has a `{key}` of {stated!s:.40}, but {robot.id}'s {what} has shape ({size},)."
                )
        observation: dict[str, Any] = {"observation/state": state, "prompt": self._prompt}
        if self._viewfinder:
            picture = ImageOps.pad(self._viewfinder.picture(frame), PICTURE_SIZE)
            observation["observation/image"] = np.asarray(picture)
        return self._server.infer(observation)

    def _actions(self, reply: dict[Any, Any]) -> np.ndarray:
        actions, size = self._numbers(reply, "actions"), len(self._robot.actuators)
        if actions.ndim not in (1, 2) or actions.shape[-1] != size or not actions.size:
            raise self._fault(
                f"returned actions of shape {actions.shape}, but {self._robot.id} takes ({size},), "
                f"or (steps, {size}) for a chunk."
            )
        return actions.reshape(-1, size)

    def _value(self, reply: dict[Any, Any]) -> float:
        if (value := self._numbers(reply, "value")).size != 1:
            raise self._fault(f"returned a value of shape {value.shape}, not one number.")
        return float(value.item())

    def _numbers(self, reply: dict[Any, Any], key: str) -> np.ndarray:
        if key not in reply:
            raise self._fault(f"returned no `{key}`, only: {', '.join(map(str, reply))[:200] or 'nothing'}.")
        try:
            with np.errstate(over="ignore"):
                numbers = np.asarray(reply[key], np.float32)
        except (ValueError, TypeError) as error:
            raise self._fault(f"returned `{key}` that is not an array of numbers.") from error
        if not np.isfinite(numbers).all():
            raise self._fault(f"returned `{key}` that is not finite.")
        return numbers

    def _fault(self, what: str) -> ServerFault:
        return ServerFault(f"{self._server.name} {what}")
