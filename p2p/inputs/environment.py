"""Settles a new session's environment: what its flags, its reward file and its sentence ask of it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from p2p.envs.catalog import Env
from p2p.envs.conditions import Conditions, usual_velocities
from p2p.envs.errors import EnvError
from p2p.envs.robot import VELOCITY
from p2p.inputs.motion import MotionFile
from p2p.reward_templates.declared import conditions_of
from p2p.reward_templates.reader import read
from p2p.scheduler.job import Scheduler
from p2p.store.request import BUILTIN, Request


def chosen_env(
    name: str, kwargs: Mapping[str, Any] | None, deployable: bool = False, terrain: str | None = None
) -> Env:
    conditions = Conditions(deployable, (terrain or "").strip().lower())
    return Env.named(name, dict(kwargs or {})).under(conditions)


def for_reward(env: Env, source: str | None) -> Env:
    return env.under(conditions_of(source, env.conditions)) if source else env


def settle(
    request: Request, folder: Path, scheduler: Scheduler, motion: MotionFile | None = None
) -> tuple[Request, Env]:
    """The request with all that, and its environment as kept in `folder`."""
    given = for_reward(request.environment, request.reward)
    kept = given.keep(folder)
    if motion:
        given = given.under(replace(given.conditions, clip=motion.put_on(kept, scheduler, folder)))
        kept = given.kept_in(folder)
    wanted = given.under(_for_intent(request, kept)) if request.kind == "run" else given
    kept = (
        wanted.keep(folder)
        if wanted.conditions.terrain != given.conditions.terrain
        else wanted.kept_in(folder)
    )
    if request.kind == "run" and request.reward is None and not motion and _handles_objects(kept):
        with suppress(EnvError):  # its TOML file, or its arm, rules them out
            by_hand = wanted.under(replace(wanted.conditions, end_effector=True))
            wanted, kept = by_hand, by_hand.keep(folder)
    fields = {"env": wanted.id, "env_kwargs": wanted.kwargs, "conditions": wanted.conditions}
    return request.model_copy(update=fields), kept


def _handles_objects(env: Env) -> bool:
    """Such a robot learns far sooner with end-effector actions."""
    robot = env.describe() if env.is_own else None
    return bool(robot and "grippers" in robot.roles and (robot.loose or robot.object_joints))


def _for_intent(request: Request, env: Env) -> Conditions:
    """A model has not read the sentence yet, so a robot that can walk gets velocity commands in case."""
    robot, conditions = env.describe(), env.conditions
    if request.model != BUILTIN:
        walks = robot.feet and not (robot.commands or robot.clip or env.backend.external)
        return replace(conditions, commands={VELOCITY: usual_velocities(robot)}) if walks else conditions
    if not request.intent or request.references or (request.criteria and request.reward is not None):
        return conditions
    return read(request.intent, robot).composition.conditions(conditions)
