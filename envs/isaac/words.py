"""What a task says of itself, in words for the author of a reward."""

import inspect
import re
import textwrap
from importlib.metadata import version
from typing import Any

from p2p.envs.isaac import curricula
from p2p.envs.isaac.driver import Driver
from p2p.envs.isaac.stage import Stage
from p2p.envs.isaac.stand_ins import MARK
from p2p.envs.robot import Command

MOST_CODE = 2000


def stand_in(stage: Stage) -> str:
    marks = (prim.GetCustomDataByKey(MARK) for prim in stage.env.sim.stage.Traverse())
    return next(filter(None, marks), "")


def observation(driver: Driver, groups: list[str]) -> str:
    size = driver.observe().shape[1]
    if not driver.managed:
        return f"the task's own {size} numbers"
    terms = [term for group in groups for term in driver.env.observation_manager.active_terms[group]]
    return f"the task's own {size} numbers: {', '.join(terms)}"


def commands(driver: Driver, poses: list[str]) -> tuple[Command, ...]:
    def meaning(name: str) -> str:
        if name in poses:
            return "A pose in the frame of the robot's base: a position in m, then a wxyz quaternion."
        term = driver.env.command_manager.get_term(name) if driver.managed else None
        return _summary(type(term).command) if term else "As the task observes it."

    return tuple(Command(name, rows[0].numel(), meaning(name)) for name, rows in driver.commands().items())


def notes(driver: Driver, stand_in: str) -> tuple[str, ...]:
    env = driver.env
    lines = [
        f"It is a {'manager-based' if driver.managed else 'direct'} task of Isaac Lab {version('isaaclab')}, "
        f"on {type(env.cfg.sim.physics).__name__.removesuffix('Cfg')} physics."
    ]
    if stand_in:
        lines.append(f"Its model is a stand-in, {stand_in}, and not the task's own asset.")
    if env.scene.terrain and env.scene.terrain.cfg.terrain_type != "plane":
        lines.append(
            "Its ground is uneven. Heights and clearances count from the level of the episode's start."
        )
    if schedules := curricula.terms(env.cfg):
        lines.append(f"Its curriculum is held at its end, the hardest: {', '.join(schedules)}.")
    ends = _managed_ends(env) if driver.managed else _direct_ends(env)
    return (
        *lines,
        "The task's own terminations apply only with its stock reward. With any other, "
        f"only `terminated` and the time limit end an episode. Its own are:\n{textwrap.indent(ends, '  ')}",
    )


def _managed_ends(env: Any) -> str:
    manager = env.termination_manager
    terms = {name: manager.get_term_cfg(name) for name in manager.active_terms}
    lines = [
        f"{name}: {_summary(term.func)} {', '.join(f'{key}={_shown(v)}' for key, v in term.params.items())}"
        for name, term in terms.items()
        if not term.time_out
    ]
    return "\n".join(line.rstrip() for line in lines) or "none but its time limit"


def _direct_ends(env: Any) -> str:
    """Its code, with the settings that it reads."""
    code = textwrap.dedent(inspect.getsource(type(env)._get_dones))[:MOST_CODE]
    names = dict.fromkeys(re.findall(r"self\.cfg\.(\w+)", code))
    values = [f"cfg.{name} = {_shown(getattr(env.cfg, name, None))}" for name in names]
    return "\n".join([*filter(str.strip, code.splitlines()), *values])


def _summary(code: Any) -> str:
    return " ".join((inspect.getdoc(code) or "").partition("\n\n")[0].split())


def _shown(value: Any) -> str:
    if hasattr(value, "joint_names") and hasattr(value, "body_names"):  # a choice among a scene's entities
        return str(value.joint_names or value.body_names or value.name)
    return str(value)[:200]
