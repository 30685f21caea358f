"""The robot picker's cards, what `builtin` can be asked for a robot, and how it would read an intent."""

import re
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from p2p.dashboard.urls import portrait_url
from p2p.envs.catalog import ENV_IDS, Env
from p2p.errors import InputError
from p2p.inputs.environment import chosen_env
from p2p.inputs.preflight import as_input_errors
from p2p.inputs.skill_list import UNITS, SkillSummary, skills
from p2p.reward_templates.goal import Refusal
from p2p.reward_templates.reader import read
from p2p.store.request import MAX_INTENT_CHARACTERS

api = APIRouter(prefix="/robots", tags=["Robots"])

# In the picker's order.
INTRODUCTIONS = {
    "HalfCheetah-v5": "Two legs, in a plane",
    "Ant-v5": "Four legs, in 3-D",
    "Hopper-v5": "One leg, in a plane",
    "Walker2d-v5": "A biped, in a plane",
    "Humanoid-v5": "A biped, in 3-D",
    "HumanoidStandup-v5": "Starts lying down",
    "Swimmer-v5": "Three links, in water",
    "Reacher-v5": "An arm of two joints",
    "Pusher-v5": "An arm of seven joints",
    "InvertedPendulum-v5": "A pole on a cart",
    "InvertedDoublePendulum-v5": "Two poles on a cart",
}
# The skills to try first, in order.
FEATURED = ("balance_poles", "reach", "push", "swim", "walk", "flip", "hop", "run", "spin", "jump", "get_up")
MOST_FEATURED = 4


class RobotCard(BaseModel):
    id: str
    name: str
    about: str
    examples: list[str] = []
    picture: str


def cards() -> list[RobotCard]:
    """A robot with no introduction is still offered. The examples take too long for a page to wait for."""
    found = []
    for env in dict.fromkeys([*INTRODUCTIONS, *ENV_IDS]):
        about = INTRODUCTIONS.get(env, "")
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", env.removesuffix("-v5"))
        found.append(RobotCard(id=env, name=name, about=about, picture=portrait_url(env)))
    return found


def _featured(env: str, accepted: list[SkillSummary]) -> list[str]:
    """An example each of a few skills. If any has passed on this robot, only of those that have."""
    name = env.removesuffix("-v5")
    passed = [s for s in accepted if name in (robot.removesuffix("-v5") for robot in s.passed_on)]
    ranks = {skill: rank for rank, skill in enumerate(FEATURED)}
    ordered = sorted(passed or accepted, key=lambda skill: ranks.get(skill.name, len(ranks)))
    return [skill.examples[0] for skill in ordered[:MOST_FEATURED]]


class RobotSkills(BaseModel):
    examples: list[str]
    """A few to try first."""
    skills: list[SkillSummary]
    units: str = UNITS


class IntentReading(BaseModel):
    understood: bool
    text: str
    suggestion: str | None = None
    """For a refusal: the nearest sentence that is accepted."""


def _refuse_code(env: str) -> None:
    """A link on any site can make a browser send a GET, with its cookie."""
    with as_input_errors():
        if Env.named(env).is_module:
            raise InputError(f"Reading {env} would run its code, which only starting a session does.")


@api.get("")
def list_robots() -> list[RobotCard]:
    """Each with a picture and example intents."""
    return [card.model_copy(update={"examples": _featured(card.id, skills(card.id))}) for card in cards()]


@api.get("/{env:path}/skills")
def list_skills(env: str) -> RobotSkills:
    """What `builtin` can be asked for this robot, as `p2p skills --env` lists it."""
    _refuse_code(env)
    accepted = skills(env)
    return RobotSkills(examples=_featured(env, accepted), skills=accepted)


@api.get("/{env:path}/reading")
def reading(
    env: str,
    intent: Annotated[str, Query(max_length=MAX_INTENT_CHARACTERS)],
    deployable: bool = False,
    terrain: str | None = None,
) -> IntentReading:
    """How `builtin` reads an intent, or why it cannot. Nothing is started."""
    _refuse_code(env)
    with as_input_errors():
        robot = chosen_env(env, None, deployable, terrain).describe()
    try:
        return IntentReading(understood=True, text=read(intent, robot).text)
    except Refusal as refusal:
        return IntentReading(understood=False, text=refusal.reason, suggestion=refusal.suggestion)
