"""Reads a sentence or a correction, and says how it was understood."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile

from p2p.envs.robot import Robot
from p2p.reward_templates.composer import Composition, compose
from p2p.reward_templates.goal import Goal, Refusal, Step
from p2p.reward_templates.reader.clauses import clauses_of
from p2p.reward_templates.reader.comparatives import OTHERWISE
from p2p.reward_templates.reader.editor import Editor
from p2p.reward_templates.reader.suggestions import suggestion
from p2p.reward_templates.recipe import Recipe

Fact = tuple[str, str, str]
"""A step's label, the name of an option or of a criterion with bounds of its own, and its value."""


@dataclass(frozen=True)
class Reading:
    composition: Composition
    text: str
    """In plain words, with figures. Of a correction, only what changed."""
    restated: list[str]
    """The clauses that were taken to say what a skill does anyway."""
    facts: dict[Fact, list[str]]
    """What a correction asked for, and the criteria that enforce each part."""

    @property
    def goal(self) -> Goal:
        return self.composition.goal

    def enforcing(self, later: Composition) -> list[str] | None:
        """The criteria for what a later goal keeps of this correction. None if it keeps nothing."""
        names: list[str] = []
        for recipe in later.recipes:
            present = [name + recipe.step.label for name in recipe.criteria]
            for fact in sorted(self.facts.keys() & _facts_of(recipe.step)):
                # "Twice" turns a spin's rate into an angle, which then enforces its direction.
                names += [name for name in self.facts[fact] if name in present] or present
        return list(dict.fromkeys(names)) if names or not self.facts else None


def read(intent: str, robot: Robot) -> Reading:
    """Raises `Refusal` unless every word is accounted for, with a suggestion where there is one."""
    editor = Editor(Goal(), robot)
    try:
        clauses = clauses_of(intent, correcting=False, robot=robot)
        if robot.clip and not any(clause.name for clause in clauses):  # "slower"
            clauses = clauses_of(f"imitate, {intent}", correcting=False, robot=robot)
        editor.read(clauses)
        editor.changes.grant_wishes({})
        composition = compose(editor.goal, robot)
    except Refusal as refusal:
        raise Refusal(refusal.reason, suggestion(intent, editor.goal, robot)) from None
    return Reading(composition, composition.reading, editor.restated, {})


def correct(goal: Goal, robot: Robot, text: str, measured: Mapping[str, float]) -> Reading:
    """`measured` is what the policy does, by criterion, to which a word such as "faster" is relative."""
    if not goal.steps:
        raise Refusal(
            "The built-in author does not know this session's sentence. Edit the criteria or the reward."
        )
    editor = Editor(goal, robot)
    editor.read(clauses_of(text, correcting=True, robot=robot))
    editor.changes.grant_wishes(measured)
    if not (touched := editor.changes.touched):
        raise Refusal("That asks for no change.")
    before, after = compose(goal, robot), compose(editor.goal, robot)
    old = {recipe.step.label: recipe for recipe in before.recipes}
    words, facts = [], dict[Fact, list[str]]()
    for number, recipe in enumerate(after.recipes, 1):
        was = old.pop(recipe.step.label, None)
        if names := [name for step, name in touched if step is recipe.step]:
            change = (
                _change(before.reading_of(was), after.reading_of(recipe))
                if was
                else f"a new step: {after.reading_of(recipe)}"
            )
            words.append(
                f"In step {number}, {change}."
                if was and len(after.recipes) > 1
                else f"{change[0].upper()}{change[1:]}."
            )
            words += (
                [
                    f"No longer: {was.criteria[name].fields['sentence']}"
                    for name in was.criteria.keys() - recipe.criteria.keys()
                ]
                if was and "dropped" in names
                else []
            )
            facts |= _facts(recipe, was, names)
    words += [f"No longer: {before.reading_of(recipe)}." for recipe in old.values()]
    return Reading(after, " ".join(words), editor.restated, facts)


def _change(old: str, new: str) -> str:
    """Each ends in its length, in brackets."""
    if old == new:
        return f"already asked for: {new}"
    (was, _, lasted), (now, _, lasts) = old.rpartition(" ("), new.rpartition(" (")
    if was == now:
        return f"{now} for {lasts[:-1]}, in place of {lasted[:-1]}"
    same = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(was.split(), now.split(), strict=False))))
    replaced = " ".join(was.split()[same:])
    return (now if lasted == lasts else new) + f", in place of {replaced}" * bool(
        replaced and not now.startswith(was)
    )


def _facts_of(step: Step) -> set[Fact]:
    facts = {(name, repr(value)) for action in step.actions for name, value in action.options.items()}
    facts |= {("skill", action.skill) for action in step.actions}
    facts |= {(name, repr(bounds)) for name, bounds in step.bounds.items()}
    # A comparative leaves the figure among the options, and overrules it.
    overruled = {"speed", "pace"} if "speed" in step.bounds else set()
    return {
        (step.label, name, value) for name, value in facts if name not in overruled or value.startswith("(")
    }


def _facts(recipe: Recipe, was: Recipe | None, names: list[str]) -> dict[Fact, list[str]]:
    """`names` are the options and axes that the correction spoke of."""
    label, criteria, before = recipe.step.label, recipe.criteria, was.criteria if was else {}
    changed = [
        name
        for name, demand in criteria.items()
        if name not in before or before[name].fields != demand.fields
    ]
    along = [name for name, demand in criteria.items() if demand.axis.lstrip("-") in names]
    along = along or [name for name in changed if criteria[name].axis in map(OTHERWISE.get, names)]
    facts = {}
    for fact in sorted(_facts_of(recipe.step)):
        if (name := fact[1]) in along and name in recipe.step.bounds:
            facts[fact] = [name]
        elif name in names or (name == "seconds" and "time" in names):
            own = recipe.enforced_by.get(name, name)
            facts[fact] = [own] if own in criteria else changed or list(criteria)
    if along and not facts:  # the skill's own bound already asks for as much
        facts[label, "skill", recipe.step.actions[0].skill] = along
    return {fact: [name + label for name in found] for fact, found in facts.items()}
