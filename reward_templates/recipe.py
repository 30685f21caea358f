"""What a skill fills in for one step of a goal: its criteria, its reward and when it ends."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from p2p.envs.conditions import Ranges
from p2p.envs.robot import Robot
from p2p.reward_templates.body import Body
from p2p.reward_templates.goal import Options, Refusal, Step
from p2p.reward_templates.inline import Expression, Param, source_of
from p2p.reward_templates.running import term_for

Keyframes = list[dict[str, Any]]
SENSED = {"time", "stage_time", "command", "clock", "command_clock", "cycle", "during"}
"""What an input for a deployable robot may use, of the state and the terms."""
TOLERANCE = 0.15
"""Either way, around a speed that the person states."""


def rough(value: float) -> float:
    """To two digits, for a bound that a skill chooses itself."""
    return float(f"{value:.2g}")


class Bounds(NamedTuple):
    """Those in force. As text: "0.85 to 1.15 m/s"."""

    least: float | None
    most: float | None
    unit: str = ""
    moved: bool = False
    """The person has changed them."""

    def __bool__(self) -> bool:
        return self.least is not None or self.most is not None

    def __str__(self) -> str:
        ends = [f"{end:.3g}" for end in (self.least, self.most) if end is not None]
        side = " or more" if self.most is None else " or less" if self.least is None else ""
        return f"{' to '.join(dict.fromkeys(ends))} {self.unit}".strip().replace(" °", "°") + side

    def mirrored(self) -> "Bounds":
        """Of the quantity with its sign changed."""
        return self._replace(least=self.most and -self.most, most=self.least and -self.least)

    def aim(self, usual: float) -> float:
        """What training should aim at: `usual`, or a value well inside the person's own bounds."""
        if not self.moved:
            return usual
        if self.least is None or self.most is None:
            return 0.75 * self.most if self.most is not None else 1.25 * (self.least or 0.0)
        return (self.least + self.most) / 2


@dataclass
class Demand:
    """A criterion. One with no bounds asks nothing, but is measured, so that a comparative can start from
    it."""

    fields: dict[str, Any]
    terms: tuple[str, ...]
    """Those that push toward it."""
    bounds: Bounds
    axis: str = ""
    """Of the comparatives that move it, such as `speed` for "faster". With a minus, more of it is less."""
    usual: float = 0.0
    """What they start from if nothing has been measured and it has no bound."""


@dataclass
class Sketch:
    """A reference motion, with which fewer terms have to lead the way."""

    keyframes: Callable[[float], Keyframes]
    """From the step's start, given how much longer than usual its flights are."""
    terms: dict[str, str | None] = field(default_factory=dict)
    """Those that get another expression beside it, or that go."""
    failure: str | None = None
    planned: bool = True
    """A planner topples out of poses that a policy can learn to hold, so those are followed as drawn."""


@dataclass
class Course:
    """What earlier steps leave behind."""

    time: float | None = 0.0
    """On the episode's clock. None once a step has ended on an event."""
    lying: str = ""
    """On its "back", on its "front", or otherwise on the "floor"."""
    turned: bool = False
    angles: dict[str, float] = field(default_factory=dict)
    """The root's roll, pitch and yaw in degrees, with whole turns."""
    reach: float = 0.0
    """How far from its start it may be, in m."""
    commands: dict[str, Ranges] = field(default_factory=dict)
    push: float = 0.0
    terrain: str = ""
    """These three are what the steps ask of the environment."""
    thing: str = ""
    holding: bool = False
    """The object last spoken of, and whether it is in the hand."""


class Recipe:
    """Terms are lambdas of the state `s`, whose `stage_time` and `stage_mem` begin with the step."""

    def __init__(
        self, robot: Robot, step: Step, course: Course, groups: set[str], place: tuple[int, int]
    ) -> None:
        self.robot, self.body, self.step, self.course, self.groups = robot, Body(robot), step, course, groups
        self.first, self.last, self.start = place[0] == 0, place[0] == place[1] - 1, course.time
        self.lying = course.lying
        """As the step begins."""
        self.options: Options = {}
        """The parameters of the skill at work. Whatever nothing takes is refused, so that none is dropped."""
        self.modifiers: Options = {}
        """The other options, which hold for the whole step."""
        self.asked_seconds: float | None = None
        self.repeated = self.brief = False
        """A step that is repeated, or whose way must be retraced, is brief unless it is given a time."""
        self.support: tuple[str, ...] = ()
        """The feet that it must stay on, if not all of them."""
        self.seconds = self.held = 0.0
        """Its length or deadline, and the part of that which "for 5 seconds" would set."""
        self.training_seconds: float | None = None
        """If it is the last step, training may stop this far into it."""
        self.steady = True
        """It is a state to keep up, so training loses nothing by joining it late."""
        self.idle_passes = False
        self.doing: list[str] = []
        self.manner: list[str] = []
        """Each action in words, and what goes for them all."""
        self.demands: dict[str, Demand] = {}
        self.enforced_by: dict[str, str] = {}
        """The criterion that an option asks for, by option."""
        self.terms: dict[str, tuple[float, str]] = {}
        self.spare: dict[str, str] = {}
        """Terms that a revision may add."""
        self.params: dict[str, float] = {}
        self.inputs: dict[str, str] = {}
        self.failure: str | None = None
        self.help: str | None = None
        self.success: str | None = None
        self.rhythm = 0.0, 1.0, 1
        """Of a repeated gesture: its start, its period and its count."""
        self.event: tuple[dict[str, Any], str] | None = None
        """What ends it, for the judge and for the reward."""
        self.ppo: dict[str, float] = {}
        """For direct actions."""
        self.sketch: Sketch | None = None
        self.grasp: dict[str, Any] = {}
        """For the reward file's `GRASP`."""
        self._readings = {"stage_time": "s.time", "stage_mem": "mem"} if place[1] == 1 else {}

    @property
    def name(self) -> str:
        return (self.step.actions[0].skill if self.step.actions else "step") + self.step.label

    @property
    def alone(self) -> bool:
        """No other skill is done at the same time."""
        return len(self.step.actions) == 1

    @property
    def push(self) -> float:
        return self.course.push or self.robot.push

    @property
    def on_terrain(self) -> bool:
        return self.robot.on_terrain or bool(self.course.terrain)

    def has(self, *options: str) -> bool:
        return any(option in self.options or option in self.modifiers for option in options)

    def take(self, option: str, default: Any = None) -> Any:
        return self.options.pop(option) if option in self.options else self.modifiers.pop(option, default)

    def accept(self, *options: str) -> None:
        """Take options that the criteria hold it to anyway."""
        for option in options:
            self.take(option)

    def require(self, able: object, lack: str) -> None:
        if not able:
            raise Refusal(f"{self.robot.id} {lack}.")

    def require_standing(self) -> None:
        self.require(self.robot.feet or self.robot.swims, "has no legs")
        self.require(not self.lying, "is on the floor by then: ask it to stand up first")

    def require_biped(self) -> None:
        self.require(self.body.erect and len(self.robot.feet) == 2, "does not stand on two legs")

    def pays_at_once(self, within: float = 1.0) -> None:
        """A stride earns its pay in so many seconds. Looking further ahead halves the pace of learning."""
        if self.robot.feet and not self.body.erect:
            self.ppo.setdefault("gamma", round(1 - self.robot.dt / within, 3))

    def lasts(self, seconds: float, settle: float = 0.0) -> None:
        """Last `seconds`, or as long as the person said, after `settle` seconds to get there."""
        self.held = max(self.held, self.asked_seconds or seconds)
        self.seconds = max(self.seconds, round((self.asked_seconds or seconds) + settle, 2))

    def code(self, expression: Expression) -> str:
        return source_of(expression, self._readings)

    def param(self, name: str, value: float) -> float:
        """A number that terms read from `PARAMS`, where it can be tuned."""
        param = Param(round(value, 3))
        param.name = name + self.step.label
        self.params[param.name] = float(param)
        return param

    def term(self, name: str, weight: float, expression: Expression) -> None:
        if weight:
            self.terms[name] = round(weight, 3), self.code(expression)

    def observe(self, name: str, expression: Expression) -> None:
        """A deployable robot is not given what it cannot sense."""
        code = self.code(expression)
        if not self.robot.deployable or set(re.findall(r"\b(?:s|terms)\.(\w+)", code)) <= SENSED:
            self.inputs[name] = code

    def only_while(self, condition: Expression, *names: str) -> None:
        """Those terms are 0 at other times."""
        for name in names & self.terms.keys():
            weight, code = self.terms[name]
            self.terms[name] = weight, f"{self.code(condition)} * ({code})"

    def fails(self, expression: Expression) -> None:
        """What ends a training episode."""
        self.failure = self.code(expression)

    def assist(self, expression: Expression) -> None:
        """A helping force, which fades as the policy succeeds."""
        self.help = self.code(expression)

    def succeeds(self, expression: Expression) -> None:
        """Whether an episode that ends now counts toward fading the help. Else, lasting to its end does."""
        self.success = self.code(expression)

    def until(self, expression: Expression, measure: str, after: float = 0.0, **fields: Any) -> None:
        """If another step follows, this one ends `after` seconds after an event. `fields` are the judge's."""
        code = source_of(expression, {"stage_mem": "mem"})
        self.event = {"measure": measure, "after": after, **_rounded(fields)}, code

    def sketched(
        self,
        keyframes: Callable[[float], Keyframes],
        terms: Mapping[str, Expression | None] | None = None,
        failure: Expression | None = None,
        planned: bool = True,
    ) -> None:
        """See `Sketch`."""
        changed = {name: term and self.code(term) for name, term in (terms or {}).items()}
        self.sketch = Sketch(keyframes, changed, failure and self.code(failure), planned)

    def demand(self, name: str, claim: str, measure: str, *terms: str, **fields: Any) -> Bounds:
        """Add a criterion, and return its bounds, which the person may have changed.

        Args:
            claim: Its sentence, in which `{}` stands for the bounds.
            terms: Those that push toward it, which a revision strengthens.
            fields: The criterion's, such as `at_least` and `args`. Its window counts from the step's start.

        Keyword Args:
            unit: Of the bounds.
            pay: The weight of a term that pays for meeting it.
            axis, usual: See `Demand`. A skill that gives an axis aims its own terms by the bounds returned.
            meets: The options that it enforces.
        """
        unit, pay, meets = fields.pop("unit", ""), fields.pop("pay", 0.0), fields.pop("meets", ())
        axis, usual = fields.pop("axis", ""), fields.pop("usual", 0.0)
        at_least, at_most = fields.get("at_least"), fields.get("at_most")
        least, most = self.step.bounds.get(name, (at_least, at_most))
        moved = not (_close(least, at_least) and _close(most, at_most))
        fields = _rounded(fields | {"at_least": least, "at_most": most})
        bounds = Bounds(fields.get("at_least"), fields.get("at_most"), unit, moved)
        fields |= {"name": name, "sentence": claim.replace("{}", str(bounds)), "measure": measure}
        if bounds and (term := term_for(fields)):
            if pay or (moved and not axis):
                terms = (*terms, own := name if pay and name not in self.terms else f"{name}_met")
                self.term(own, pay or 1.0, term)
            else:
                self.spare[f"{name}_met"] = self.code(term)
        self.demands[name] = Demand(fields, terms, bounds, axis, usual)
        self.enforced_by |= dict.fromkeys(meets, name)
        self.accept(*meets)
        return bounds

    @property
    def criteria(self) -> dict[str, Demand]:
        """The demands that ask for something."""
        return {name: d for name, d in self.demands.items() if d.bounds and name not in self.step.dropped}


def _close(bound: float | None, usual: float | None) -> bool:
    return bound == usual if bound is None or usual is None else abs(bound - usual) <= 0.04 * abs(usual)


def _rounded(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _rounded(value)
        if isinstance(value, dict)
        else round(value, 3)
        if isinstance(value, float)
        else value
        for key, value in fields.items()
        if value is not None
    }
