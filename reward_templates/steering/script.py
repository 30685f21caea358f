"""The intent as corrected so far: steps of actions, with the bounds set and the demands dropped."""

import re
from copy import deepcopy
from dataclasses import dataclass, field

from p2p.envs.robot import Robot
from p2p.reward_templates.behaviours.travel import PACES
from p2p.reward_templates.composer import Plan, assemble
from p2p.reward_templates.intent import Action, Refusal, read
from p2p.reward_templates.stage import Stage
from p2p.reward_templates.steering.amounts import AMOUNTS
from p2p.reward_templates.steering.faults import FAULTS
from p2p.reward_templates.steering.topics import TOPICS, heading

DIALS = AMOUNTS | FAULTS
# Criteria that a behaviour brings unasked, and can do without.
WAIVABLE = {"drift": ("in_place",), "veer": ("heading",), "landing": ("lands", "steady")}
Facts = frozenset[tuple[str, object]]


@dataclass
class ScriptStep:
    suffix: str
    """Of its names. It never changes, since warm starts and measured values go by name."""
    actions: list[Action]
    bounds: dict[str, tuple[int, float]] = field(default_factory=dict)
    """By topic: whether more or less was asked for, and the figure."""
    dropped: set[str] = field(default_factory=set)

    def holders(self, topic: str) -> list[Action]:
        return [action for action in self.actions if TOPICS[topic].covers(action)]

    def clear(self, topic: str) -> None:
        self.bounds.pop(topic, None)
        self.dropped.discard(topic)
        for action in self.holders(topic):
            action.accept(*TOPICS[topic].options)

    def facts(self, topic: str) -> Facts:
        """All that it says on a topic. A remark stands for as long as the facts that it gave do."""
        facts: set[tuple[str, object]] = {("dropped", True)} if topic in self.dropped else set()
        facts |= {("bound", self.bounds[topic])} if topic in self.bounds else set()
        for action in self.holders(topic):
            said = {name: action.options[name] for name in TOPICS[topic].options if action.has(name)}
            facts |= {("off_floor", part) for part in said.pop("off_floor", ())} | set(said.items())
            if topic == "action":
                facts.add(("verb", action.verb))
            elif topic in ("direction", "side"):
                facts.add(("direction", heading(action)))
        return frozenset(facts)


@dataclass
class Script:
    robot: Robot
    steps: list[ScriptStep]
    made: int
    """How many steps there have ever been."""

    @classmethod
    def of(cls, intent: str, robot: Robot) -> "Script":
        stages = read(intent, strict=False)
        steps = [ScriptStep(f"_{n}" * (len(stages) > 1), actions) for n, actions in enumerate(stages, 1)]
        for action in (action for actions in stages for action in actions):
            if action.verb == "jump" and action.has("distance") and not action.has("direction"):
                action.add({"height": action.take("distance")}, {"height": action.words["distance"]})
        return cls(robot, steps, len(steps))

    def copy(self) -> "Script":
        return Script(self.robot, deepcopy(self.steps), self.made)

    def step(self, suffix: str) -> ScriptStep | None:
        return next((step for step in self.steps if step.suffix == suffix), None)

    def insert(self, place: int, action: Action) -> ScriptStep:
        self.made += 1
        self.steps.insert(place, ScriptStep(f"_{self.made}", [action]))
        return self.steps[place]

    def stage(self, step: ScriptStep) -> Stage:
        return next(stage for stage in self.plan().stages if stage.suffix == step.suffix)

    def plan(self) -> Plan:
        plan = assemble([deepcopy(step.actions) for step in self.steps], self.robot)
        for step, stage in zip(self.steps, plan.stages, strict=True):
            stage.suffix = step.suffix
            for topic in sorted(step.dropped):
                _waive(stage, topic)
            for topic, (sign, bound) in step.bounds.items():
                if not (dial := DIALS[topic](stage, sign)):
                    raise Refusal(f'An earlier correction of the {topic} does not fit "{stage.reading}".')
                dial.hold(stage, bound)
            if "posture" in step.bounds:
                stage.doing = [re.sub(r" below [\d.]+ m", "", words) for words in stage.doing]
                stage.params.pop("crouch_height", None)
            # A bound is one more thing to meet, and some take more than standing there.
            stage.idle_passes &= "posture" not in step.bounds
        plan.require_judgeable()
        return plan


def _waive(stage: Stage, topic: str) -> None:
    for name in WAIVABLE.get(topic, ()):
        stage.criteria = [criterion for criterion in stage.criteria if criterion["name"] != name]
        for term in stage.remedies.pop(name, ()):
            if not any(term in others for others in stage.remedies.values()):
                stage.terms.pop(term, None)
    # It must still get somewhere, or standing still would pass.
    if topic == "speed" and (speed := stage.find("speed")):
        least = round(min(least for least, _, _ in PACES.values()) * stage.natural_speed, 2)
        _any_pace(stage, speed, "keeps_going", least, "m/s")
        stage.term("speed", stage.terms["speed"][0], _capped(stage.terms["speed"][1]))
    if topic == "rate" and (spin := stage.find("spin")):
        aim = stage.params["target_rate"]
        _any_pace(stage, spin, "keeps_turning", round(0.15 * aim, 2), "rad/s")
        stage.term("spin", stage.terms["spin"][0], _capped(stage.terms["spin"][1]))


def _any_pace(stage: Stage, criterion: dict[str, object], never_stalls: str, least: float, unit: str) -> None:
    old, new = rf"at [\d.]+ (to [\d.]+ {unit}|{unit} or more)", f"at any pace from {abs(least):g} {unit}"
    criterion |= {"at_least": None, "at_most": None, "at_least" if least > 0 else "at_most": least}
    criterion["sentence"] = re.sub(old, new, str(criterion["sentence"]))
    stage.find(never_stalls)["at_least"] = abs(least) / 2
    stage.doing = [re.sub(old, new, words) for words in stage.doing]


def _capped(term: str) -> str:
    """A `toward` term that no longer falls beyond its target."""
    return re.sub(r'^terms\.toward\((.+), (p\["\w+"\])\)$', r"(\1 / \2).clamp(-1, 1)", term)
