"""The commands that say what this machine has, and what works on it."""

import json
from dataclasses import asdict
from typing import Annotated

from typer import Argument, Exit

import p2p
from p2p.cli import text
from p2p.cli.options import Json


def envs(
    env: Annotated[str | None, Argument(metavar="ID", help="A robot's id, or an MJCF file's path.")] = None,
    as_json: Json = False,
) -> None:
    """List the robots, or describe one."""
    from p2p.cli import isaac
    from p2p.envs.robot_text import describe

    if env:
        robot = p2p.robot(env)
        print(json.dumps(asdict(robot), indent=2) if as_json else describe(robot))
    elif as_json:
        print(json.dumps([*map(asdict, p2p.robots()), *map(asdict, isaac.tasks())], indent=2))
    else:
        text.print_robots(p2p.robots())
        isaac.print_tasks()


def doctor(as_json: Json = False) -> None:
    """Check the store, training, video, models and confinement."""
    checks = p2p.doctor()
    if as_json:
        print(json.dumps([asdict(result) for result in checks], indent=2))
    else:
        text.print_checks(checks)
    raise Exit(2 if any(result.status == "error" for result in checks) else 0)
