"""Composes a goal's skills into criteria and a reward file."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from p2p.envs.conditions import Conditions
from p2p.envs.robot import Robot
from p2p.reward_templates.goal import Action, Goal, Refusal, Step
from p2p.reward_templates.modifiers import PACES, PHRASES, apply_modifiers, set_the_scene
from p2p.reward_templates.motions.stance import choose_support
from p2p.reward_templates.recipe import Course, Recipe
from p2p.reward_templates.running import term_for
from p2p.reward_templates.skill import library

MAX_SECONDS = 60.0
# What `Criteria` and `Reward` accept.
MAX_CRITERIA, MAX_TERMS = 47, 64
EFFORT_WEIGHT, PROGRESS_WEIGHT = -0.1, 1.0
PUSH_EVERY = 3.0
ADVICE = {"count": ' A number needs a unit, such as "m/s" or "seconds", unless it counts a repeated move.'}


@dataclass(frozen=True)
class Composition:
    """A recipe for each step. The names of a step's terms, parameters and criteria end in its label."""

    goal: Goal
    recipes: list[Recipe]

    @property
    def reading(self) -> str:
        words = []
        for recipe in self.recipes:
            words.append(self.reading_of(recipe))
            if (times := recipe.step.repeat[1]) > 1:
                block = recipe.step.repeat[0]
                words[-block:] = [f"{times} times in all: [{'; then '.join(words[-block:])}]"]
        return "; then ".join(words)

    def conditions(self, usual: Conditions) -> Conditions:
        """With what its steps ask of the environment."""
        course = self.recipes[0].course
        if usual.terrain and course.terrain not in ("", usual.terrain):
            raise Refusal(
                f'The sentence asks for terrain "{course.terrain}", but --terrain is {usual.terrain}.'
            )
        pushes = {"push": course.push, "push_every": PUSH_EVERY} if course.push else {}
        return replace(
            usual,
            commands=usual.commands | course.commands,
            terrain=course.terrain or usual.terrain,
            randomise=usual.randomise | pushes,
        )

    def reading_of(self, recipe: Recipe) -> str:
        words = [", and at the same time ".join(recipe.doing), *recipe.manner]
        return f"{', '.join(words)} ({'within ' * self.ends_on_event(recipe)}{recipe.seconds:g} s)"

    def ends_on_event(self, recipe: Recipe) -> bool:
        return bool(recipe.event) and not recipe.last and not (self.goal.on_clock or recipe.robot.deployable)

    @property
    def staged(self) -> bool:
        """The judge finds the steps for itself. Otherwise, they are windows on the episode's clock."""
        return any(self.ends_on_event(recipe) or recipe.repeated for recipe in self.recipes)

    @property
    def seconds(self) -> float:
        lengths = [recipe.seconds for recipe in self.recipes]
        repeats = ((index + 1, *recipe.step.repeat) for index, recipe in enumerate(self.recipes))
        return round(
            sum(lengths) + sum(sum(lengths[end - n : end]) * (times - 1) for end, n, times in repeats), 2
        )

    def criteria(self, probes: bool = False) -> dict[str, Any]:
        """The fields of a `judges.criteria.Criteria`. `probes` adds what comparatives start from."""
        listed = [self.placed(r, demand.fields) for r in self.recipes for demand in r.criteria.values()]
        idle = ((r, d) for r in self.recipes for name, d in r.demands.items() if name not in r.criteria)
        for recipe, demand in idle if probes else ():
            listed.append(
                self.placed(recipe, demand.fields | {"required": False, "at_least": 0, "at_most": None})
            )
        return {
            "reading": self.reading[:2000],
            "seconds": self.seconds,
            "criteria": listed[:MAX_CRITERIA],
            "stages": [self._stage(index) for index in range(len(self.recipes))] if self.staged else [],
            "idle_passes": all(recipe.idle_passes for recipe in self.recipes),
        }

    def placed(self, recipe: Recipe, fields: Mapping[str, Any]) -> dict[str, Any]:
        """A step's criterion, with its full name, in its stage or on the episode's clock."""
        named = {**fields, "name": fields["name"] + recipe.step.label}
        if self.staged:
            return named | {"stage": recipe.name}
        begins, start = recipe.start or 0.0, fields.get("start", 0.0)
        ends = round(begins + recipe.seconds, 3)
        window = {"start": round((ends if start < 0 else begins) + start, 3)}
        window["end"] = min(round(begins + fields.get("end", recipe.seconds), 3), ends)
        if recipe.last and window["end"] == ends:  # it follows a change of the episode's length
            return named | {"start": start if start < 0 else window["start"], "end": None}
        return named | window

    def _stage(self, index: int) -> dict[str, Any]:
        recipe = self.recipes[index]
        stage: dict[str, Any] = {"name": recipe.name, "seconds": None if recipe.last else recipe.seconds}
        if recipe.event and self.ends_on_event(recipe):
            stage["until"] = recipe.event[0]
        if (times := recipe.step.repeat[1]) > 1:
            stage |= {"repeat": times, "repeat_from": self.recipes[index + 1 - recipe.step.repeat[0]].name}
        return stage

    def added_terms(self) -> dict[str, tuple[dict[str, Any], str]]:
        """For the criteria that the person wrote: each one that a reward can follow, and its term."""
        found = ((criterion, term_for(criterion)) for criterion in self.goal.added)
        return {f"{c['name']}_met": (c, self.recipes[0].code(term)) for c, term in found if term}

    def weights(self) -> dict[str, float]:
        weights = {name + r.step.label: weight for r in self.recipes for name, (weight, _) in r.terms.items()}
        weights |= dict.fromkeys(self.added_terms(), 1.0)
        return weights | {"effort": EFFORT_WEIGHT} | ({"progress": PROGRESS_WEIGHT} if self.staged else {})

    @property
    def spare_terms(self) -> list[str]:
        return [name + recipe.step.label for recipe in self.recipes for name in recipe.spare]

    def revised(self, weights: Mapping[str, float], shortfalls: Mapping[str, float]) -> dict[str, float]:
        """Strengthen the terms behind each failed criterion: by a quarter for a near miss, up to double.

        Where that has been tried already, add a term that pays for the criterion itself.
        """
        usual, factors, added = self.weights(), dict[str, float](), dict[str, float]()
        behind = {
            name + r.step.label: [term + r.step.label for term in demand.terms]
            for r in self.recipes
            for name, demand in r.criteria.items()
        }
        for criterion, shortfall in shortfalls.items():
            own = f"{criterion}_met"
            terms = [term for term in (*behind.get(criterion, ()), own) if term in weights]
            factors |= {term: max(factors.get(term, 1.0), 1.25 + 0.75 * shortfall) for term in terms}
            tried = all(abs(weights[term]) > abs(usual.get(term, 0)) for term in terms)
            if (
                tried
                and own in self.spare_terms
                and own not in weights
                and len(weights) + len(added) < MAX_TERMS
            ):
                added[own] = 1.0
        return {name: round(weight * factors.get(name, 1.0), 3) for name, weight in weights.items()} | added


def compose(goal: Goal, robot: Robot) -> Composition:
    """Raises `Refusal` unless every option of the goal ends up in a criterion."""
    steps = list(goal.steps) or [Step([])]
    if steps[-1].repeat[1] > 1:  # the last round may end early, and something must follow it
        steps.append(Step([Action("stand", {"seconds": 1.0, "still": True})], "_last"))
    blocks = [range(i + 1 - step.repeat[0], i + 1) for i, step in enumerate(steps) if step.repeat[1] > 1]
    composition, course = Composition(goal, []), Course(lying="" if robot.starts_upright else "back")
    for index, step in enumerate(steps):
        if step.label == "_last" and course.lying:
            step.actions[0].skill = "lie_down"
        groups = {library()[action.skill].group for action in step.actions}
        recipe = Recipe(robot, step, course, set(groups), (index, len(steps)))
        recipe.repeated = any(index in block for block in blocks)
        returns = any("to" in action.options for later in steps[index + 1 :] for action in later.actions)
        recipe.brief = recipe.repeated or returns
        if recipe.repeated:
            recipe.first, recipe.start, course.time = False, None, None
            course.turned |= any(
                _turns(steps[place]) for block in blocks if index in block for place in block
            )
        _write(recipe)
        composition.recipes.append(recipe)
        on_clock = course.time is not None and not composition.ends_on_event(recipe)
        course.time = (course.time or 0.0) + recipe.seconds if on_clock else None
    if robot.clip and goal.steps and steps[0].actions[0].skill != "imitate":
        raise Refusal(
            'With a clip, the words say how to imitate it, as in "like this, but slower", "loop it" or "do '
            'this, then stand still". For anything else, leave --motion out.'
        )
    if robot.terrain and goal.steps and not any(map(_leaves_the_strip, composition.recipes)):
        raise Refusal(
            f"{robot.id} starts on a level strip, and would never meet the terrain. Ask it to travel forward "
            "or backward, or leave --terrain out."
        )
    if composition.seconds > MAX_SECONDS:
        raise Refusal(
            f"That may take {composition.seconds:g} s, and an episode lasts {MAX_SECONDS:g} s at most. "
            "Ask for fewer steps, or give them shorter times or distances."
        )
    if (
        sum(len(r.criteria) for r in composition.recipes) > MAX_CRITERIA
        or len(composition.weights()) > MAX_TERMS
    ):
        raise Refusal(f"Those {len(steps)} steps are more than one episode can be judged on.")
    return composition


def _leaves_the_strip(r: Recipe) -> bool:
    sideways = any(_resolved(a).options.get("direction") in ("left", "right") for a in r.step.actions)
    return "travel" in r.groups and (r.course.turned or not sideways)


def _turns(step: Step) -> bool:
    return any(
        "angle" in library()[action.skill].parameters and action.skill != "flip" for action in step.actions
    )


def _write(r: Recipe) -> None:
    if not r.step.actions:
        r.seconds = r.robot.episode_seconds
        return
    skills = library()
    actions = sorted(
        map(_resolved, r.step.actions), key=lambda action: skills[action.skill].group != "travel"
    )
    said = {option: action for action in actions for option in action.options}
    for action in actions:
        for option, value in action.options.items():
            if option not in skills[action.skill].parameters:
                value = r.modifiers.get(option, ()) + value if option == "off_floor" else value
                if option != "off_floor" and r.modifiers.get(option, value) != value:
                    raise Refusal(
                        f'"{action.words.get(option)}" and another like it cannot both apply to one step.'
                    )
                r.modifiers[option] = value
    if said.keys() & {"distance", "to", "angle", "around", "count"} and "deadline" in r.modifiers:
        r.modifiers.setdefault("seconds", r.take("deadline"))
    r.asked_seconds = r.take("seconds")
    if r.asked_seconds is not None and not 0.5 <= r.asked_seconds <= MAX_SECONDS:
        raise Refusal(f"{r.asked_seconds:g} s is outside 0.5 to {MAX_SECONDS:g} s, what a step may last.")
    choose_support(r)
    set_the_scene(r)
    for action in actions:
        r.options = {
            name: value for name, value in action.options.items() if name in skills[action.skill].parameters
        }
        skills[action.skill].fill(r)
        r.accept(
            "plural", "steadily"
        )  # every skill ends steady or keeps going, and one that counts has seen it
        r.require(r.doing and r.criteria, f"has a skill, {action.skill}, that gives no `doing` or no demand")
        _require_taken(r, dict.fromkeys(r.options, action))
        r.doing[-1] += _manner(action, r.doing[-1])
    r.require(not r.support or "limbs" in r.enforced_by, "cannot be taught that on some of its feet")
    apply_modifiers(r)
    _require_taken(r, {option: said[option] for option in r.modifiers})
    settling = max(demand.fields.get("start", 0.0) for demand in r.criteria.values()) if r.criteria else 0
    r.require(r.seconds >= settling + 0.5, f"needs {settling + 0.5:g} s or more: {settling:g} s to get going")
    for demand in r.criteria.values():
        forms = str(demand.bounds), f"{demand.bounds.least or 0:.2f} m "
        if demand.bounds.moved and not any(form in " ".join(r.doing) for form in forms):
            r.manner.append(f"with its {demand.fields['measure'].replace('_', ' ')} at {demand.bounds}")
    needed = {term for demand in r.criteria.values() for term in demand.terms}
    for name in r.step.dropped & r.demands.keys():
        r.terms = {
            term: value
            for term, value in r.terms.items()
            if term in needed or term not in r.demands[name].terms
        }


def _resolved(action: Action) -> Action:
    """An option such as `usual_pace` gives way to `pace` or a figure, and `lateral` is left unless it is
    right."""
    options = {name: value for name, value in action.options.items() if not name.startswith("usual_")}
    for name, value in action.options.items():
        if (
            name.startswith("usual_")
            and {"usual_pace": "speed", "usual_count": "plural"}.get(name) not in options
        ):
            options.setdefault(name.removeprefix("usual_"), value)
    if options.pop("lateral", None) and options.setdefault("direction", "left") not in ("left", "right"):
        raise Refusal(
            f'"{action.words.get("lateral")}" and "{action.words.get("direction")}" cannot both apply to '
            "one action."
        )
    return Action(action.skill, options, action.words)


def _require_taken(r: Recipe, left: Mapping[str, Action]) -> None:
    for option, action in left.items():
        raise Refusal(
            f'The built-in author cannot apply "{action.words.get(option, option)}" to '
            f'"{action.words.get("skill", action.skill)}" on {r.robot.id}.{ADVICE.get(option, "")}'
        )


def _manner(action: Action, doing: str) -> str:
    """The modifiers of an action that its skill's own words, `doing`, leave out."""
    options = action.options
    said = [
        text
        for name, text in PHRASES.items()
        if name in options and name not in doing and text.split()[-1] not in doing
    ]
    for word, figures in (("pace", {"speed", "rate"}), ("high", {"height"})):
        if word in options and figures & options.keys():
            said.insert(0, f'with your figure in place of "{action.words.get(word, word)}"')
        elif word == "pace" and word in options:
            said.insert(0, PACES[options[word]])
    return "".join(f", {phrase}" for phrase in said)


def adopt(goal: Goal, robot: Robot, criteria: Sequence[Mapping[str, Any]], staged: bool) -> Goal:
    """The goal, changed to agree with the criteria in force, which the person may have edited by hand."""
    goal = deepcopy(goal)
    goal.on_clock = goal.on_clock or (not staged and compose(goal, robot).staged and not _repeats(goal))
    theirs = {criterion["name"]: dict(criterion) for criterion in criteria}
    unedited = deepcopy(goal)
    for recipe in compose(goal, robot).recipes:
        for name, demand in recipe.demands.items():
            edited = theirs.get(name + recipe.step.label)
            same = edited and json.dumps(_test(edited), sort_keys=True) == json.dumps(
                _test(demand.fields), sort_keys=True
            )
            if edited and same:
                del theirs[edited["name"]]
                recipe.step.dropped.discard(name)
                if (bounds := (edited["at_least"], edited["at_most"])) != demand.bounds[:2]:
                    recipe.step.bounds[name] = bounds
            elif demand.bounds:
                recipe.step.dropped.add(name)
    goal.added = list(theirs.values())
    with suppress(Refusal):  # a bound may be beyond what a skill can be asked
        compose(goal, robot)
        return goal
    return unedited


def _repeats(goal: Goal) -> bool:
    return any(step.repeat[1] > 1 for step in goal.steps)


def _test(criterion: Mapping[str, Any]) -> list[Any]:
    """What it measures. Numbers among its arguments may follow from its neighbours' bounds."""
    args = criterion.get("args", {})
    return [
        criterion["measure"],
        {name: value for name, value in args.items() if not isinstance(value, float | int)},
    ]
