"""What the built-in author can be asked: the library of skills, in words for people."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from p2p.envs.catalog import Env
from p2p.envs.errors import EnvError
from p2p.errors import InputError
from p2p.reward_templates import reader
from p2p.reward_templates.goal import Refusal
from p2p.reward_templates.skill import Skill, library

UNITS = "H is the robot's standing height, L its longest side, and V its natural speed."
# Several options are one thing to a person. An empty text marks an option that nobody sets on purpose.
PARAMETERS = {
    "aloft": "",
    "angle": "angle",
    "around": "angle",
    "count": "how many times",
    "direction": "direction",
    "distance": "distance",
    "endless": "again and again",
    "far": "distance",
    "height": "height",
    "high": "height",
    "idle": "",
    "least_distance": "distance",
    "lying_on": "on the back or the front",
    "one_flight": "several in one flight",
    "pace": "slowly or fast",
    "place": "a target or another object",
    "plural": "how many times",
    "radius": "radius",
    "rate": "rate of turn",
    "rotary": "clockwise or anticlockwise",
    "share": "halfway or fully",
    "shut": "open or shut",
    "side": "left or right limb",
    "speed": "speed",
    "speed_bound": "speed",
    "thing": "which object",
    "to": "a point to go to",
    "until_speed": "speed",
    "up": "",
}


class SkillSummary(BaseModel):
    name: str
    about: str
    """What passes. See `UNITS`."""
    examples: list[str]
    parameters: list[str]
    """What a sentence may set, besides the modifiers that every skill takes."""
    passed_on: list[str]
    """The robots on which it has been trained to a pass."""


def skills(env: str | None = None, env_kwargs: Mapping[str, Any] | None = None) -> list[SkillSummary]:
    """What `p2p skills` prints, by name. With `env`, only the skills and examples that this robot accepts."""
    if env_kwargs and env is None:
        raise InputError("--env-kwargs needs --env. Name the robot that they are for.")
    try:
        robot = None if env is None else Env.named(env, dict(env_kwargs or {})).describe()
        listed = [
            _summary(skill, reader.examples(skill, robot) if robot else list(skill.examples))
            for _, skill in sorted(library().items())
        ]
    except Refusal as error:
        raise InputError(error.reason) from error
    except EnvError as error:
        raise InputError(str(error)) from error
    return [skill for skill in listed if skill.examples or not robot]


def _summary(skill: Skill, examples: list[str]) -> SkillSummary:
    words = (PARAMETERS.get(name, name.replace("_", " ")) for name in skill.parameters)
    return SkillSummary(
        name=skill.name,
        about=skill.about,
        examples=examples,
        parameters=list(dict.fromkeys(filter(None, words))),
        passed_on=list(skill.passed_on),
    )
