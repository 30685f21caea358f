"""The robot picker's cards, and how `builtin` would read an intent for a robot."""

import re
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from p2p.dashboard.urls import portrait_url
from p2p.envs.catalog import ENV_IDS, Env
from p2p.inputs.preflight import as_input_errors
from p2p.reward_templates.composer import compose
from p2p.reward_templates.intent import Refusal
from p2p.store.request import MAX_INTENT_CHARACTERS

api = APIRouter(prefix="/robots", tags=["Robots"])

# In the picker's order: a few words on each, then intents that `builtin` accepts for it.
INTRODUCTIONS = {
    "HalfCheetah-v5": (
        "Two legs, in a plane",
        ["do a backflip", "run forward at 2 m/s", "stand on the back leg", "crawl forward"],
    ),
    "Ant-v5": ("Four legs, in 3-D", ["walk forward", "spin in place to the left", "turn around, then walk"]),
    "Hopper-v5": ("One leg, in a plane", ["hop forward", "jump high and land upright", "hop in place"]),
    "Walker2d-v5": (
        "A biped, in a plane",
        ["walk forward, then stand still", "run forward", "walk backward slowly"],
    ),
    "Humanoid-v5": ("A biped, in 3-D", ["stand still", "walk forward", "balance on one foot"]),
    "HumanoidStandup-v5": ("Starts lying down", ["stand up"]),
    "Swimmer-v5": ("Three links, in water", ["swim forward", "swim backward", "turn left"]),
    "Reacher-v5": ("An arm of two joints", ["reach the target", "reach the target slowly"]),
    "Pusher-v5": ("An arm of seven joints", ["touch the object", "push the object to the goal"]),
    "InvertedPendulum-v5": (
        "A pole on a cart",
        ["keep the pole balanced", "keep the pole balanced smoothly"],
    ),
    "InvertedDoublePendulum-v5": ("Two poles on a cart", ["keep the poles balanced"]),
}


class RobotCard(BaseModel):
    id: str
    name: str
    about: str
    examples: list[str]
    picture: str


def cards() -> list[RobotCard]:
    """A robot with no introduction is still offered."""
    found = []
    for env in dict.fromkeys([*INTRODUCTIONS, *ENV_IDS]):
        about, examples = INTRODUCTIONS.get(env, ("", []))
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", env.removesuffix("-v5"))
        found.append(RobotCard(id=env, name=name, about=about, examples=examples, picture=portrait_url(env)))
    return found


class IntentReading(BaseModel):
    understood: bool
    text: str


@api.get("")
def list_robots() -> list[RobotCard]:
    """Each with a picture and example intents."""
    return cards()


@api.get("/{env:path}/reading")
def reading(env: str, intent: Annotated[str, Query(max_length=MAX_INTENT_CHARACTERS)]) -> IntentReading:
    """How `builtin` reads an intent, or why it cannot. Nothing is started."""
    with as_input_errors():
        robot = Env.named(env).describe()
    try:
        return IntentReading(understood=True, text=compose(intent, robot).reading)
    except Refusal as refusal:
        return IntentReading(understood=False, text=refusal.reason)
