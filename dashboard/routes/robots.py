"""The robot picker's cards, a robot's notes and picture, and what `builtin` can be asked for it."""

import re
import tempfile
from functools import cache
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from pydantic import BaseModel

from p2p.dashboard.portraits import labelled_jpeg
from p2p.dashboard.urls import portrait_url
from p2p.dashboard.wording import for_pages
from p2p.envs.catalog import ENV_IDS, Env
from p2p.envs.robot import DOUBT, Robot
from p2p.errors import InputError
from p2p.inputs.environment import chosen_env
from p2p.inputs.preflight import as_input_errors
from p2p.inputs.skill_list import UNITS, SkillSummary, skills
from p2p.reward_templates.goal import Refusal
from p2p.reward_templates.reader import read
from p2p.store.request import MAX_INTENT_CHARACTERS
from p2p.sweeps.plan import budget_warning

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


@cache
def _stock_examples(env: str) -> list[str]:
    """Finding them composes every skill's examples."""
    return _featured(env, skills(env))


class RobotNotes(BaseModel):
    """What was inferred from a robot's file."""

    doubts: list[str]
    """Signs of a wrong inference."""
    notes: list[str]

    @classmethod
    def of(cls, robot: Robot) -> "RobotNotes":
        doubts = [note for note in robot.notes if note.startswith(DOUBT)]
        return cls(doubts=doubts, notes=[note for note in robot.notes if note not in doubts])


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


def _chosen(env: str, deployable: bool = False, terrain: str | None = None) -> Env:
    _refuse_code(env)
    with as_input_errors():
        return chosen_env(env, None, deployable, terrain)


TheEnv = Annotated[Env, Depends(_chosen)]


@api.get("")
def list_robots() -> list[RobotCard]:
    """Each with a picture and example intents."""
    return [card.model_copy(update={"examples": _stock_examples(card.id)}) for card in cards()]


@api.get("/{env:path}/skills")
def list_skills(env: str) -> RobotSkills:
    """What `builtin` can be asked for this robot, as `p2p skills --env` lists it."""
    _refuse_code(env)
    accepted = skills(env)
    return RobotSkills(examples=_featured(env, accepted), skills=accepted)


@api.get("/{env:path}/notes")
def notes(chosen: TheEnv) -> RobotNotes | None:
    """Null unless the robot is read from a file, as it also is to be deployable or on terrain."""
    with as_input_errors():
        return RobotNotes.of(chosen.describe()) if chosen.is_own else None


@api.get("/{env:path}/picture", response_class=Response)
def picture(chosen: TheEnv) -> Response:
    """A JPEG with its roles labelled, as `p2p envs --picture` draws it. It takes seconds."""
    with as_input_errors(), tempfile.TemporaryDirectory(prefix="p2p-") as folder:
        return Response(labelled_jpeg(chosen.keep(Path(folder))), media_type="image/jpeg")


@api.get("/{env:path}/budget-warning")
def warn_of_budget(env: str, minutes: float | None = None, steps: int | None = None) -> str:
    """Why this budget is too small for the robot, or nothing."""
    return budget_warning([env], minutes, steps)


@api.get("/{env:path}/reading")
def reading(chosen: TheEnv, intent: Annotated[str, Query(max_length=MAX_INTENT_CHARACTERS)]) -> IntentReading:
    """How `builtin` reads an intent, or why it cannot. Nothing is started."""
    with as_input_errors():
        robot = chosen.describe()
    try:
        return IntentReading(understood=True, text=read(intent, robot).text)
    except Refusal as refusal:
        cause, line_break, advice = refusal.reason.partition("\n")  # the form shows only the cause
        text = for_pages(cause) + line_break + advice
        return IntentReading(understood=False, text=text, suggestion=refusal.suggestion)
