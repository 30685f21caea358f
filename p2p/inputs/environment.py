"""Settles a new session's environment: what its flags, its reward file and its sentence ask of it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from p2p.envs.catalog import Env
from p2p.envs.conditions import Conditions, usual_velocities
from p2p.envs.robot import VELOCITY
from p2p.reward_templates.declared import conditions_of
from p2p.reward_templates.reader import read
from p2p.store.request import BUILTIN, Request


def chosen_env(
    name: str, kwargs: Mapping[str, Any] | None, deployable: bool = False, terrain: str | None = None
) -> Env:
    conditions = Conditions(deployable, (terrain or "").strip().lower())
    return Env.named(name, dict(kwargs or {})).under(conditions)


def for_reward(env: Env, source: str | None) -> Env:
    return env.under(conditions_of(source, env.conditions)) if source else env


def settle(request: Request, folder: Path) -> tuple[Request, Env]:
    """The request with all that, and its environment as kept in `folder`."""
    given = for_reward(request.environment, request.reward)
    kept = given.keep(folder)
    wanted = given.under(_for_intent(request, kept)) if request.kind == "run" else given
    rebuilt = wanted.conditions.terrain != given.conditions.terrain
    fields = {"env": wanted.id, "env_kwargs": wanted.kwargs, "conditions": wanted.conditions}
    return request.model_copy(update=fields), wanted.keep(folder) if rebuilt else wanted.kept_in(folder)


def _for_intent(request: Request, env: Env) -> Conditions:
    """A model has not read the sentence yet, so a robot that can walk gets velocity commands in case."""
    robot, conditions = env.describe(), env.conditions
    if request.model != BUILTIN:
        walks = robot.feet and not (robot.commands or env.backend.external)
        return replace(conditions, commands={VELOCITY: usual_velocities(robot)}) if walks else conditions
    if not request.intent or request.references or (request.criteria and request.reward is not None):
        return conditions
    return read(request.intent, robot).composition.conditions(conditions)
