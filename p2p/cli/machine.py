"""The commands that say what this machine has, and what works on it."""

import json
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import p2p
from p2p.cli import options, text
from p2p.cli.options import Deployable, EnvKwargs, Json, Terrain
from p2p.envs.errors import EnvError
from p2p.errors import InputError

if TYPE_CHECKING:
    from p2p.envs.isaac.tasks import RegisteredTask


def envs(
    env: Annotated[str | None, Argument(metavar="ID", help="Anything that --env takes.")] = None,
    picture: Annotated[
        Path | None, Option(metavar="JPEG", help="Draw it there, with its roles labelled.")
    ] = None,
    deployable: Deployable = False,
    terrain: Terrain = None,
    as_json: Json = False,
) -> None:
    """List the robots, or describe one."""
    from p2p.envs.words import describe

    if env:
        robot = p2p.robot(env, picture=picture, deployable=deployable, terrain=terrain)
        print(json.dumps(asdict(robot), indent=2) if as_json else describe(robot))
    elif picture:
        raise InputError("--picture draws one robot. Name it: p2p envs ID --picture robot.jpg.")
    elif deployable or terrain:
        raise InputError("--deployable and --terrain change one robot. Name it: p2p envs ID --deployable.")
    elif as_json:
        print(json.dumps([*map(asdict, p2p.robots()), *map(asdict, _isaac_tasks())], indent=2))
    else:
        text.print_robots(p2p.robots())
        _print_isaac_tasks()


def _isaac_tasks() -> list["RegisteredTask"]:
    """A broken installation does not hide the other robots."""
    from p2p.envs.isaac.tasks import tasks

    try:
        return tasks()
    except EnvError as error:
        text.ERR.print(text.plain(f"Isaac Lab's tasks cannot be listed. {error}"), soft_wrap=True)
        return []


def _print_isaac_tasks() -> None:
    by_problem = defaultdict(list)
    for task in _isaac_tasks():
        by_problem[task.problem].append(task)
    if drivable := by_problem.pop("", None):
        text.OUT.print()
        text.OUT.print(text.table(("Isaac Lab task", "workflow"), [(t.id, t.workflow) for t in drivable]))
    for problem, refused in by_problem.items():
        text.OUT.print(
            text.plain(f"\nNot usable. {'Each' if refused[1:] else 'It'} {problem}:"), soft_wrap=True
        )
        text.OUT.print(text.plain("\n".join(f"  {task.id}" for task in refused), "dim"), soft_wrap=True)


def skills(
    env: Annotated[str | None, Option("--env", metavar="ID", help="Only what this robot accepts.")] = None,
    env_kwargs: EnvKwargs = None,
    as_json: Json = False,
) -> None:
    """List what can be asked with no model, with examples."""
    from p2p.inputs.skill_list import UNITS

    found = p2p.skills(env, options.env_kwargs(env_kwargs))
    if as_json:
        print(json.dumps([skill.model_dump() for skill in found], indent=2))
    elif found:
        text.print_skills(found)
        text.OUT.print(text.plain(UNITS, "dim"))
        text.OUT.print(
            text.plain(f'See a reading: p2p run "..." --env {env or "ID"} --dry-run'), soft_wrap=True
        )
    else:
        text.OUT.print(text.plain("No skill fits this robot. Use a model, or `p2p run --reward --criteria`."))


def doctor(as_json: Json = False) -> None:
    """Check the store, training, video, models and confinement."""
    checks = p2p.doctor()
    if as_json:
        print(json.dumps([asdict(result) for result in checks], indent=2))
    else:
        text.print_checks(checks)
    raise Exit(2 if any(result.status == "error" for result in checks) else 0)
