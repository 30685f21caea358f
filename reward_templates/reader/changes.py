"""Makes the changes that clauses ask for to a copy of a goal, and keeps a record of them."""

import re
from collections.abc import Mapping
from copy import deepcopy
from typing import NamedTuple

from p2p.envs.robot import Robot
from p2p.reward_templates.composer import compose
from p2p.reward_templates.directions import OPPOSITE
from p2p.reward_templates.goal import Action, Goal, Options, Refusal, Step
from p2p.reward_templates.reader import comparatives
from p2p.reward_templates.reader.clauses import Clause
from p2p.reward_templates.reader.degrees import Wish
from p2p.reward_templates.reader.demands import FIGURES, Asked, add_option, asked_of
from p2p.reward_templates.skill import Skill, combine, library

RIVALS = [{"pace", "usual_pace", "speed", "speed_bound", "rate"}, {"high", "height"}, {"direction", "rotary"}]
RIVALS += [{"distance", "least_distance", "far", "to"}, {"angle", "around", "count", "one_flight", "plural"}]
"""In a correction, each of these options takes the place of the others."""
AXES = {
    "pace": "speed",
    "speed": "speed",
    "rate": "speed",
    "high": "height",
    "height": "height",
    "seconds": "time",
}
AXES |= {"distance": "length", "count": "count", "angle": "angle", "direction": "signed", "rotary": "signed"}
"""The options that take the place of a step's own bounds along an axis."""
FAULT_AXES = {
    "softly": "impact",
    "smoothly": "jerk",
    "upright": "lean",
    "in_place": "drift",
    "straight": "veer",
}
FAULT_AXES |= {"still": "motion", "no_wobble": "wobble", "thrifty": "effort"}


class Target(NamedTuple):
    step: Step
    action: Action


class Changes:
    def __init__(self, goal: Goal, robot: Robot) -> None:
        self.goal, self._robot, self._skills = deepcopy(goal), robot, library()
        self._correcting = bool(goal.steps)
        self.new: list[Step] = []
        self.touched: list[tuple[Step, str]] = []
        """Each step with an option or an axis that the text spoke of."""
        self._wishes: list[tuple[list[Step], Wish, Asked]] = []
        self._said: dict[int, Asked] = {}
        """By an action's id: what this text has asked of it."""

    def is_new(self, step: Step) -> bool:
        return step in self.new

    def insert(self, place: int, step: Step) -> None:
        steps = self.goal.steps
        if any(index - other.repeat[0] + 1 < place <= index for index, other in enumerate(steps)):
            raise Refusal("A step cannot be put inside a sequence that repeats.")
        steps.insert(place, step)
        if self._correcting:
            labels = (f"_{number}" for number in range(len(steps), 2 * len(steps) + 1))
            step.label = next(label for label in labels if all(other.label != label for other in steps))
        for number, each in enumerate(steps if len(steps) > 1 and not self._correcting else (), 1):
            each.label = f"_{number}"
        self.new.append(step)
        self.touched.append((step, "skill"))

    def named(self, clause: Clause, skill: Skill, asked: Asked) -> Target | None:
        """The action that a skill's name means in a correction, which it may replace.

        None if it means several.
        """
        steps, skills, words = self._steps_meant(asked), self._skills, clause.words
        targets = [Target(step, action) for step in steps for action in step.actions]
        alike = [t for t in targets if skill.group and skills[t.action.skill].group == skill.group]
        found = [target for target in targets if target.action.skill == skill.name]
        if (
            not found and asked and "instead" not in asked.flags
        ):  # "go slower" of any gait, "jump higher" of a flip
            parts = (
                t
                for t in targets
                if skill.name in skills[t.action.skill].absorbs
                or asked_of(skills[t.action.skill], clause) is not None
            )
            found = list(parts) or (
                alike if asked.wishes and (skill.name == "move" or "describes" in asked.flags) else []
            )
        if not found and (alike or not asked.wishes) and not asked.flags & {"drop", "reverse", "one more"}:
            found = alike or (targets if "instead" in asked.flags else [])
            if not found and len(steps) == 1 and all(combine(skills[t.action.skill], skill) for t in targets):
                steps[0].actions.append(action := Action(skill.name, {}, {"skill": clause.name}))
                self.touched.append((steps[0], "skill"))
                return Target(steps[0], action)
            if not found:
                raise Refusal(
                    f'"{words}" could replace a step or follow it. Say "{words} instead", or "then {words}".'
                )
            if len(found) == 1:
                self._replace(found[0], skill, clause.name)
        if not found:
            raise Refusal(f'No step is "{clause.name}".')
        if len(found) > 1 and not asked.wishes:
            raise _fits_several(clause)
        if "drop" in asked.flags and not asked.options:
            self._remove(found[0].step, found[0].action)
        return found[0] if len(found) == 1 else None

    def _replace(self, target: Target, skill: Skill, name: str) -> None:
        """The new skill keeps the modifiers, and where it goes if both travel or both turn."""
        (step, action), old = target, self._skills[target.action.skill]
        kept = {"direction", "distance", "to"} if old.group == skill.group != "" else set()
        action.options = {
            n: v
            for n, v in action.options.items()
            if n in kept or n.removeprefix("usual_") not in old.parameters
        }
        comparatives.forget(self.goal, self._robot, step)
        action.skill, action.words["skill"] = skill.name, name
        self.touched.append((step, "skill"))

    def _remove(self, step: Step, action: Action | None = None) -> None:
        step.actions = [other for other in step.actions if action and other is not action]
        if not step.actions:
            if any(each.repeat[1] > 1 for each in self.goal.steps):
                raise Refusal("A step cannot be taken out of a sequence that repeats.")
            self.goal.steps.remove(step)
        if not self.goal.steps:
            raise Refusal("That would leave it nothing to do.")
        self.touched.append((step, "dropped"))

    def _steps_meant(self, asked: Asked) -> list[Step]:
        if asked.step is not None and asked.step >= len(self.goal.steps):
            raise Refusal(f"There are only {len(self.goal.steps)} steps.")
        return list(self.goal.steps) if asked.step is None else [self.goal.steps[asked.step]]

    def apply_wherever_it_fits(self, asked: Asked, clause: Clause) -> None:
        steps, fitting, refusals = self._steps_meant(asked), [], []
        if re.search(r"\bland", clause.words):
            steps = [step for step in steps if "lands" in self._demands(step)] or steps
        if "drop" in asked.flags and asked.step is not None and not asked:
            return self._remove(steps[0])
        for step in steps if asked.options or asked.flags & {"reverse", "one more"} else ():
            trial = Changes(self.goal, self._robot)
            twin = trial.goal.steps[self.goal.steps.index(step)]
            try:
                trial._set_options(Target(twin, twin.actions[-1]), asked, clause)
                trial.share_options()
                compose(trial.goal, self._robot)
                fitting.append(step)
            except Refusal as refusal:
                refusals.append(refusal)
        if refusals and not fitting:
            raise refusals[0]
        if len(fitting) > 1 and (
            asked.options.keys() & {"count", "seconds"} or asked.flags & {"reverse", "one more"}
        ):
            raise _fits_several(clause)
        for step in fitting:
            self._set_options(Target(step, step.actions[-1]), asked, clause)
        return self._by_degree(steps, asked)

    def apply(self, target: Target, asked: Asked, clause: Clause) -> None:
        self._set_options(target, asked, clause)
        self._by_degree([target.step], asked)

    def _by_degree(self, steps: list[Step], asked: Asked) -> None:
        self._wishes += [(steps, wish, asked) for wish in asked.wishes]
        for axis in asked.drops:
            options = [name for name, along in (AXES | FAULT_AXES).items() if along == axis]
            self.touched += [
                (step, "dropped") for step in comparatives.drop(self.goal, self._robot, steps, axis, options)
            ]

    def unsay(self, action: Action, name: str, value: object) -> None:
        """Lets a later clause replace this value: "do one squat, and repeat it 5 times"."""
        if action.options.get(name) == value:
            del action.options[name]
            self._said.get(id(action), Asked()).options.pop(name, None)

    def _set_options(self, target: Target, asked: Asked, clause: Clause) -> None:
        (step, action), options = target, dict(asked.options)
        words = {"direction": clause.words, "count": clause.words} | asked.words
        if "describes" in asked.flags and options.keys() & (FIGURES | {"direction", "pace"}):
            raise Refusal(f'"{clause.words}" says what it does. Say what it should do.')
        if "drop" in asked.flags:
            action.options = {name: value for name, value in action.options.items() if name not in options}
            self.touched.append((step, "dropped"))
            return
        if options.pop("no_drift", None):
            name = (
                "straight"
                if "heading" in self._demands(step) or "speed" in self._demands(step)
                else "in_place"
            )
            options[name], words[name] = True, clause.words
        if "reverse" in asked.flags:
            turns = self._skills[action.skill].group == "turn" and "direction" not in action.options
            name = "rotary" if turns else "direction"
            options[name], words[name] = OPPOSITE[self._heading(target)], clause.words
        if "one more" in asked.flags:
            options["count"] = action.options.get("count", 1) + 1
        if options.get("direction") == "backward" and self._skills[action.skill].group == "travel":
            self._settle_back(target, options, words)
        if (
            "distance" in options
            and "direction" not in options
            and any(w.axis == "height" for _, w, _ in self._wishes)
        ):
            options["height"], words["height"] = options.pop("distance"), words["distance"]  # "higher, 60 cm"
        said = self._said.setdefault(id(action), Asked())
        for name, value in options.items():
            add_option(said, name, value, words[name])
            if self._correcting and not self.is_new(step):
                self._make_way(target, name, said)
            if name != "off_floor":
                action.options.pop(name, None)
            add_option(action, name, said.options[name], words[name])
            self.touched.append((step, name))
        action.skill = (options and self._skills[action.skill].redirect(action.options)) or action.skill

    def _make_way(self, target: Target, name: str, said: Asked) -> None:
        step, action = target
        if name in AXES:
            comparatives.forget(self.goal, self._robot, step, AXES[name])
        elif (
            name in FAULT_AXES and name not in action.options
        ):  # if it does that already, more of it is wanted
            wish = Wish(FAULT_AXES[name], -1)
            self._wishes.append(([step], wish, Asked(wishes={wish: said.words[name]}, flags={"if met"})))
        rivals = next((rivals for rivals in RIVALS if name in rivals), set()) - said.options.keys()
        action.options = {option: value for option, value in action.options.items() if option not in rivals}

    def _demands(self, step: Step) -> Mapping[str, comparatives.Demand]:
        return next(comparatives.recipes(self.goal, self._robot, [step])).demands

    def _heading(self, target: Target) -> str:
        """The way that it goes or rotates, said or not."""
        options, turns = target.action.options, self._skills[target.action.skill].group == "turn"
        judged = (
            demand.fields.get("args", {}).get("direction") for demand in self._demands(target.step).values()
        )
        ways = [options.get("direction"), options.get("rotary"), "left" if turns else None, *judged]
        if not (way := next((way for way in ways if way in OPPOSITE), None)):
            raise Refusal(f'"{target.action.words["skill"]}" has no direction to reverse.')
        return way

    def _settle_back(self, target: Target, options: Options, words: dict[str, str]) -> None:
        """Going "back" is going backward only while that is also the way that it came.

        Otherwise it returns.
        """
        steps, said = self.goal.steps[: self.goal.steps.index(target.step) + 1], words["direction"]
        earlier = [
            (other, self._skills[other.skill].group)
            for step in steps
            for other in step.actions
            if other is not target.action
        ]
        ways = [other.options.get("direction", "forward") for other, group in earlier if group == "travel"]
        turned = any(group == "turn" for _, group in earlier)
        if said == "back" and ways and (turned or ways[-1] != "forward"):
            if "distance" in options:  # "walk 3 m, turn around and walk back 2 m"
                options["direction"] = words["direction"] = "forward" if turned else OPPOSITE[ways[-1]]
            else:
                del options["direction"]
                options["to"], words["to"] = (0.0, 0.0), "back to the start"
        elif (said == "back" and turned) or (
            said.endswith(" up") and earlier and earlier[-1][1] == "posture"
        ):
            del options["direction"]
            raise Refusal(f'"{said}" has two meanings here. Say "forward", "backward" or "stand up".')

    def share_options(self) -> None:
        """Of actions at once, each option goes to the one that takes it: "walk clockwise in a circle"."""
        for step in self.goal.steps:
            for action in step.actions:
                for name in [
                    name for name in action.options if name not in self._skills[action.skill].parameters
                ]:
                    if other := next(
                        (a for a in step.actions if name in self._skills[a.skill].parameters), None
                    ):
                        add_option(other, name, action.options.pop(name), action.words[name])

    def grant_wishes(self, measured: Mapping[str, float]) -> None:
        """Last of all, since in "too fast, go slower, about 1 m/s" all three say one thing, and the figure
        says it best."""
        granted: dict[tuple[str, str], tuple[Wish, str]] = {}
        for steps, wish, asked in sorted(
            self._wishes, key=lambda each: each[1].factor is None and each[1].by is None
        ):
            words, steps = asked.wishes[wish], [step for step in steps if step in self.goal.steps]
            said = {
                name
                for step in steps
                for action in step.actions
                for name in self._said.get(id(action), Asked()).options
            }
            earlier = next(filter(None, (granted.get((step.label, wish.axis)) for step in steps)), None)
            if earlier and earlier[0].sign != wish.sign:
                raise Refusal(f'"{earlier[1]}" and "{words}" cannot both apply to one action.')
            if not earlier and not any(AXES.get(name) == wish.axis for name in said & FIGURES):
                for step in comparatives.grant(self.goal, self._robot, steps, wish, asked, measured):
                    granted[step.label, wish.axis] = wish, words
                    self.touched.append((step, wish.axis))


def _fits_several(clause: Clause) -> Refusal:
    return Refusal(f'"{clause.words}" fits more than one step. Name one, as in "in step 2".')
