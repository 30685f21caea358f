"""The robots, and how `builtin` would read an intent for one."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from p2p.dashboard.robots import RobotCard, cards
from p2p.envs.catalog import Env
from p2p.inputs.preflight import as_input_errors
from p2p.reward_templates.composer import compose
from p2p.reward_templates.intent import Refusal
from p2p.store.request import MAX_INTENT_CHARACTERS

router = APIRouter(prefix="/robots", tags=["Robots"])


class IntentReading(BaseModel):
    understood: bool
    text: str


@router.get("")
def list_robots() -> list[RobotCard]:
    """Each with a picture and example intents."""
    return cards()


@router.get("/{env:path}/reading")
def reading(env: str, intent: Annotated[str, Query(max_length=MAX_INTENT_CHARACTERS)]) -> IntentReading:
    """How `builtin` reads an intent, or why it cannot. Nothing is started."""
    with as_input_errors():
        robot = Env.named(env).describe()
    try:
        return IntentReading(understood=True, text=compose(intent, robot).reading)
    except Refusal as refusal:
        return IntentReading(understood=False, text=refusal.reason)
