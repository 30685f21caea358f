"""Reads a reward file's `GRASP`: what the planner is to take hold of, and where to bring it."""

from dataclasses import dataclass
from typing import Any

from p2p.envs.errors import UnknownName
from p2p.envs.hands import grasp_point, hand_at, travel_of
from p2p.envs.robot import Robot
from p2p.envs.user_code import CodeError

KEYS = {"part": (str,), "to": (str, int, float), "release": (bool,)}


@dataclass(frozen=True)
class Grasp:
    part: str
    to: str | float | None = None
    """A part to bring it to; or m to raise it by; or for an object with a joint, its opening from 0 to 1."""
    release: bool = False

    @classmethod
    def parse(cls, given: str | dict[Any, Any]) -> "Grasp":
        fields = {"part": given} if isinstance(given, str) else given
        if "part" not in fields or not all(type(value) in KEYS.get(key, ()) for key, value in fields.items()):
            raise CodeError(
                'GRASP must name a part, as "box" does, or be like {"part": "box", "to": "target", '
                f'"release": True}}, where "to" is a part or a number. It is {given!r:.100}.'
            )
        return cls(**fields)

    def tip(self, robot: Robot) -> str:
        """The end effector that is to do it. Raises `CodeError` if the robot or the scene will not do."""
        try:
            if not (thing := robot.thing_of(self.part)):
                raise UnknownName("solid object", self.part, robot.id, robot.things[2:] or ["none"])
            if thing not in robot.loose:
                travel_of(robot, self.part)
                if isinstance(self.to, str) or not 0 <= (self.to or 0) <= 1:
                    raise ValueError(f'{self.part} is on a joint, so "to" is its opening, from 0 to 1')
            elif isinstance(self.to, str):
                robot.index(self.to)
            tip = grasp_point(robot, hand_at(robot, self.part))
        except (UnknownName, ValueError) as error:
            raise CodeError(f"In GRASP: {error}") from None
        if tip is None or tip not in robot.end_effectors:
            raise CodeError(
                f"GRASP needs an arm with end-effector actions, which {robot.id} lacks. Remove it."
            )
        return tip
