"""The sizes and landmarks by which skills are scaled, found from a robot's shape and not from its names."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

from p2p.envs.robot import Joint, Part, Robot
from p2p.envs.skeleton import chain, twin_parts
from p2p.reward_templates.goal import Refusal

SIDES = {"back": "back", "rear": "back", "hind": "back", "front": "front", "fore": "front"}
SIDES |= {"left": "left", "right": "right"}
HOW_MANY = {"one": 1, "1": 1, "single": 1, "two": 2, "2": 2, "both": 2, "three": 3, "3": 3, "four": 4, "4": 4}
LEGS = ("leg", "legs", "foot", "feet", "limb", "limbs", "fours", "paw", "paws", "pair", "one")


@dataclass(frozen=True)
class Limb:
    end: str
    """Its hand or foot."""
    root: tuple[float, float, float]
    """Where its shoulder or hip is, standing."""
    length: float
    upper: str
    lower: str
    """The bodies on either side of its elbow or knee."""
    sign: int
    """1 on the left, -1 on the right."""


class Body:
    def __init__(self, robot: Robot) -> None:
        self.robot, self.height = robot, robot.standing_height
        # Legged robots of different sizes move alike at equal shares of this speed: their Froude number.
        self.speed = math.sqrt(9.81 * self.height) if robot.feet else robot.size / 3
        self.beat = math.sqrt(self.height / 9.81)
        """The time, in s, by which a leg's swing and a fall scale."""

    def part(self, name: str) -> Part:
        return self.robot.part(name)

    def stance(self, axis: int) -> float:
        """How far apart its feet are along x (0) or y (1), as a share of its height."""
        places = [self.part(foot).home[axis] for foot in self.robot.feet]
        return (max(places) - min(places)) / self.height if places else 0.0

    @cached_property
    def tippiness(self) -> float:
        """From 0, if its stance is wide or it cannot roll, to 1 for one that a nudge would topple
        sideways."""
        rolls = self.robot.feet and "roll" in self.robot.freedoms
        return min(max(2 - 4 * max(self.stance(0), self.stance(1)), 0.0), 1.0) if rolls else 0.0

    @cached_property
    def erect(self) -> bool:
        """It is tall rather than long, so its belly faces forward and not down."""
        return bool(self.robot.feet) and self.stance(0) < 0.5

    @cached_property
    def legs(self) -> list[Limb]:
        return self._limbs(self.robot.feet)

    @cached_property
    def arms(self) -> list[Limb]:
        """Left, then right: the mirrored limbs that are not legs. Empty unless there are just two."""
        robot, twins = self.robot, twin_parts(self.robot)
        legs = {name for foot in robot.feet for name in self.robot.lineage(foot) if twins.get(name) != name}
        bodies = [p.name for p in robot.parts if p.kind == "body" and twins.get(p.name, p.name) != p.name]
        others = [name for name in bodies if not legs & {*self.robot.lineage(name)}]
        ends = [name for name in others if all(self.part(other).parent != name for other in others)]
        hands = robot.roles.get("hands", ()) if len(robot.roles.get("hands", ())) == 2 else tuple(ends)
        return self._limbs(hands) if len(hands) == 2 and self.erect else []

    @cached_property
    def hips(self) -> str:
        """The body that the legs hang from, or the nearest to them that has a shape."""
        return self._shared(self.robot.feet)

    @cached_property
    def chest(self) -> str:
        return self._shared([arm.end for arm in self.arms]) if self.arms else self.robot.roles["torso"][0]

    def solid(self, *allowed: str) -> list[str]:
        """What can touch the floor, but for these parts and the bodies that hold them."""
        holding = {name if self.part(name).kind == "body" else self.part(name).parent for name in allowed}
        return [
            name
            for name in self.robot.roles["whole_body"]
            if name not in holding and name not in allowed and self.part(name).collides
        ]

    def named(self, phrase: str) -> tuple[str, ...]:
        """The parts that a person means by "bfoot", "head", "hind legs" or "one foot"."""
        robot = self.robot
        phrase = re.sub(r"^(hind|fore)(?=leg|foot|feet)", r"\1 ", phrase.replace("-", " "))
        *qualifiers, noun = phrase.split()
        if noun in ("hand", "hands") and not self.arms and "front_feet" in robot.roles:
            qualifiers, noun = [*qualifiers, "front"], "feet"
        named = {part.name.lower(): (part.name,) for part in robot.parts} | robot.roles
        named |= dict.fromkeys(("body", "belly", "trunk"), robot.roles["torso"])
        if noun not in LEGS:
            if (name := "_".join(word for word in phrase.split() if word != "both")) not in named:
                raise Refusal(f'{robot.id} has no part called "{phrase}", only {", ".join(named)}.')
            return named[name]
        feet = robot.feet
        for side in (SIDES[word] for word in qualifiers if word in SIDES):
            feet = tuple(foot for foot in feet if foot in robot.roles.get(f"{side}_feet", ()))
        if not feet:
            raise Refusal(f"{robot.id} has no {phrase}, only {', '.join(robot.feet)}.")
        counts = {HOW_MANY[word] for word in qualifiers if word in HOW_MANY}
        if noun == "fours" and self.erect:
            raise Refusal(f"{robot.id} can be asked to go on its feet, but not on all fours.")
        if not qualifiers and noun in ("leg", "foot", "limb"):
            counts, feet = {1}, named[noun] if noun in feet else feet
        if len(counts) == 1 and len(feet) == len(robot.feet) > min(counts):  # any will do, so the rearmost
            rearmost = sorted(
                feet,
                key=lambda f: (round(self.part(f).home[0], 2), f not in robot.roles.get("right_feet", ())),
            )
            return tuple(foot for foot in feet if foot in rearmost[: min(counts)])
        if not counts <= {len(feet)}:
            raise Refusal(f'{robot.id} has {", ".join(feet)}: say which you mean by "{phrase}".')
        return feet

    def _shared(self, ends: "list[str] | tuple[str, ...]") -> str:
        lineages = [self.robot.lineage(end) for end in ends]
        shared = [name for name in lineages[0] if all(name in other for other in lineages)]
        shared = shared if len(ends) > 1 else shared[-1:]
        return next((name for name in shared if self.part(name).collides), shared[0])

    def _limbs(self, ends: tuple[str, ...]) -> list[Limb]:
        robot, limbs = self.robot, []
        chains = [chain(robot, robot.index(end)[0]) for end in ends]
        for end, columns in zip(ends, chains, strict=True):
            own = [c for c in columns if len(ends) == 1 or not all(c in other for other in chains)]
            joints: list[Joint] = [robot.joints[column] for column in own]
            tip = self.part(end).home
            root = joints[0].anchor if joints else tip
            middle = min(
                joints, key=lambda j: abs(math.dist(j.anchor, root) - math.dist(j.anchor, tip)), default=None
            )
            lower = middle.moves if middle else end
            length = math.dist(root, middle.anchor) + math.dist(middle.anchor, tip) if middle else 0.0
            left = end in robot.roles.get("left_feet", ()) or tip[1] > robot.parts[0].home[1] + 1e-3
            limbs.append(Limb(end, root, length, self.part(lower).parent, lower, 1 if left else -1))
        return sorted(limbs, key=lambda limb: -limb.sign)
