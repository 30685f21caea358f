"""What can be asked instead: the skills nearest to a text, and the nearest sentence that is accepted."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

from p2p.envs.robot import Robot
from p2p.reward_templates.composer import compose
from p2p.reward_templates.goal import Action, Goal, Refusal
from p2p.reward_templates.reader.clauses import Clause, clauses_of
from p2p.reward_templates.reader.editor import Editor
from p2p.reward_templates.reader.words import described, ideas
from p2p.reward_templates.skill import Skill, library

LEAST_SCORE = 1.0
"""What one word earns that only one skill's descriptions have."""
MOST_CLAUSES, MOST_STEPS = 24, 6
LEADS = {
    "speed": "at ",
    "rate": "at ",
    "seconds": "for ",
    "off_floor": "with the ",
    "side": "with the ",
    "to": "to ",
}


def nearest(text: str, count: int = 3) -> list[Skill]:
    """The skills whose examples, names and descriptions share the most words with the text, the rarer the
    better."""
    wanted, skills = ideas(text), list(library().values())
    kinds = (
        (4, [ideas(skill.name.replace("_", " ")) for skill in skills]),
        (2, [ideas(" ".join(skill.names).replace("_", " ")) for skill in skills]),
        (1, [frozenset().union(*described(skill)) for skill in skills]),
    )
    scores = [
        sum(
            weight / sum(idea in each for each in sets)
            for weight, sets in kinds
            for idea in wanted & sets[index]
        )
        for index in range(len(skills))
    ]
    return [
        skills[index]
        for index in sorted(range(len(skills)), key=lambda i: -scores[i])[:count]
        if scores[index] >= LEAST_SCORE
    ]


def examples(skill: Skill, robot: Robot) -> list[str]:
    """Those of its examples that this robot can be asked."""
    goals = ((example, _accepted(example, robot)) for example in skill.examples)
    return [
        text
        for text, goal in goals
        if goal and any(a.skill == skill.name for s in goal.steps for a in s.actions)
    ]


def suggestion(intent: str, understood: Goal, robot: Robot) -> str | None:
    return next((text for text in _candidates(intent, understood, robot) if _accepted(text, robot)), None)


def _accepted(sentence: str, robot: Robot) -> Goal | None:
    with suppress(Refusal):
        return compose(_goal(clauses_of(sentence, correcting=False, robot=robot), robot), robot).goal
    return None


def _goal(clauses: list[Clause], robot: Robot) -> Goal:
    editor = Editor(Goal(), robot)
    editor.read(deepcopy(clauses))
    return editor.goal


def _candidates(intent: str, understood: Goal, robot: Robot) -> Iterator[str]:
    """What was understood of it; then that less an option or a step; then examples of the nearest skills."""
    repeats = any(step.repeat[1] > 1 for step in understood.steps)
    steps = (understood if repeats else _leniently(intent, robot)).steps[:MOST_STEPS]
    yield _sentence(Goal(steps))
    if steps and not robot.starts_upright:
        yield from (f"{first}, then {_sentence(Goal(steps))}" for first in ("stand up", "roll over"))
    for action in (action for step in reversed(steps) for action in step.actions):
        options = action.options
        for dropped in (*([name] for name in reversed(options)), list(options)):
            action.options = {name: value for name, value in options.items() if name not in dropped}
            yield _sentence(Goal(steps))
        action.options = options
    for step in reversed(steps):
        yield _sentence(Goal([other for other in steps if other is not step]))
    for skill in nearest(intent, 6):
        yield from skill.examples


def _leniently(intent: str, robot: Robot) -> Goal:
    """The goal without the words, or else the clauses, that are in the way."""
    kept: list[Clause] = []
    goal = Goal()
    with suppress(Refusal):
        for clause in clauses_of(intent, correcting=False, robot=robot)[:MOST_CLAUSES]:
            exact = replace(
                clause, phrases=[phrase for phrase in clause.phrases if "word" not in phrase.meaning]
            )
            bare = replace(clause, phrases=[phrase for phrase in clause.phrases if "skill" in phrase.meaning])
            # Words that only may describe the last skill should not start a step of their own.
            named = clause.name and not clause.negated and (not kept or clause.join == "then")
            for version in (clause, exact, bare) if named else (clause,):
                with suppress(Refusal):
                    goal = _goal([*kept, version], robot)
                    kept.append(version)
                    break
    return goal


def _sentence(goal: Goal) -> str:
    """In the person's own words, with every join made plain."""
    steps = (
        " while ".join(map(_said, s.actions)) + f", {s.repeat[1]} times" * (s.repeat[1] > 1)
        for s in goal.steps
    )
    return ", then ".join(steps)


def _said(action: Action) -> str:
    name, plain = action.words["skill"], library()[action.skill].name
    inflected = (
        name.startswith(plain[:-1]) and " " not in name and not action.options.keys() & {"count", "plural"}
    )
    phrases = {plain if inflected and name.endswith(("s", "ing")) and plain.isalpha() else name: ""}
    for name in action.options:
        if (words := action.words.get(name, "")) and name not in ("steadily", "plural"):
            led = words.startswith(("for ", "to ", "back", "with", "at ", "no", "do"))
            words += " times" * (name == "count" and not words.endswith(("times", "ce", "le", "reps")))
            phrases.setdefault(words, LEADS.get(name, "") * (not led))
    return " ".join(lead + words for words, lead in phrases.items())
