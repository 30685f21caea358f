"""The commands that change a session's course, or its place in the list."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import p2p
from p2p.cli.follow import follow, report
from p2p.cli.options import Detach, Json, SessionId
from p2p.errors import InputError

Iteration = Annotated[int | None, Option(help="Which iteration.", show_default="the best")]


class Ruling(StrEnum):
    PASS = "pass"
    FAIL = "fail"


def steer(
    session_id: SessionId,
    text: Annotated[str, Argument(metavar="TEXT", help='A correction: "slower, about 1 m/s".')],
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """Correct a session in words. One that has ended reopens from its best policy."""
    follow(lambda listener: p2p.steer(session_id, text, detach=detach, on_event=listener), as_json)


def edit(
    session_id: SessionId,
    reward: Annotated[Path | None, Option(help="Dry-run this reward file, and train on it next.")] = None,
    criteria: Annotated[Path | None, Option(help="Judge by this JSON file from now on.")] = None,
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """Replace a session's reward or criteria by hand. `p2p export` writes the present ones."""
    if not (reward or criteria):
        raise InputError("Give --reward FILE, --criteria FILE, or both.")
    edited = p2p.edit_criteria(session_id, criteria) if criteria else None
    if reward:
        follow(
            lambda listener: p2p.edit_reward(session_id, reward, detach=detach, on_event=listener), as_json
        )
    elif edited:
        report(edited, as_json)


def overrule(
    session_id: SessionId,
    ruling: Annotated[Ruling, Argument(metavar="RULING", case_sensitive=False)],
    iteration: Iteration = None,
    note: Annotated[str, Option(help="Why. The reward's author reads it.")] = "",
    as_json: Json = False,
) -> None:
    """Replace the judges' verdict with your own."""
    report(p2p.overrule(session_id, iteration, ruling == Ruling.PASS, note), as_json)


def fork(
    session_id: SessionId,
    iteration: Iteration = None,
    seed: Annotated[int | None, Option(help="For what it trains next.", show_default="the same")] = None,
    as_json: Json = False,
) -> None:
    """Copy a session, as it stood after an iteration, into a new paused one."""
    report(p2p.fork(session_id, iteration, seed=seed), as_json)


def rename(
    session_id: SessionId,
    title: Annotated[str, Argument(metavar="TITLE", help="An empty one brings the intent back.")],
    as_json: Json = False,
) -> None:
    """Give a session a title."""
    report(p2p.rename(session_id, title), as_json)


def delete(
    session_id: SessionId,
    forever: Annotated[bool, Option("--forever", help="Remove its files too. There is no undo.")] = False,
    as_json: Json = False,
) -> None:
    """Take a session off the list, until `p2p restore`."""
    summary = p2p.delete(session_id, forever=forever)
    undo = "" if forever else f" Undo: p2p restore {summary.id}"
    print(summary.model_dump_json(indent=2) if as_json else f"Deleted {summary.id}.{undo}")


def restore(session_id: SessionId, as_json: Json = False) -> None:
    """Bring a deleted session back."""
    report(p2p.restore(session_id), as_json)


COMMANDS = (steer, edit, overrule, fork, rename, delete, restore)
