"""A session's best policy, laid out for the environment's own observation."""

import json
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from p2p.envs.catalog import PACKED, Env
from p2p.envs.robot import Actuator, Input
from p2p.errors import DamagedFile, InputError
from p2p.exports.inputs import added_inputs, own_inputs
from p2p.exports.standalone import observation_script
from p2p.judges.criteria import Criteria
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.store.session import Session
from p2p.training.checkpoint import PRIVILEGED, Actor, Checkpoint

OpenScheduler = Callable[[], AbstractContextManager[LocalScheduler]]


def _scales(actuator: Actuator) -> dict[str, float]:
    """With two there is no `scale`, so that a program that knows only that one stops, and drives nothing."""
    if actuator.negative_scale is None:
        return {"scale": actuator.scale}
    return {"positive_scale": actuator.scale, "negative_scale": actuator.negative_scale}


def _judged_checkpoint(session: Session, evaluation: str) -> Checkpoint:
    try:
        return Checkpoint.load(session.policy(evaluation))
    except DamagedFile as error:
        made = session.history.evaluations[evaluation].made
        if copy := session.intact_policies(made.trial or "").get(made.trained_steps):
            raise DamagedFile(error.path, error.cause, f"Replace it with its intact copy, {copy}") from error
        raise


@dataclass(frozen=True)
class BestPolicy:
    env: Env
    checkpoint: Checkpoint
    trajectory: Path
    reward: str | None
    criteria: Criteria | None
    seconds: float | None
    """How long its evaluation episodes lasted. None: as long as the environment's own."""
    file: Path
    """The checkpoint's."""
    scheduler: OpenScheduler

    @classmethod
    def of(cls, session: Session, scheduler: OpenScheduler = LocalScheduler) -> "BestPolicy":
        history = session.history
        if not (history.best and (evaluation := history.best.evaluation)):
            raise InputError(
                f"Session {session.id} has no policy yet. `p2p resume {session.id}` goes on with it."
            )
        candidate = history.trial_of(evaluation).candidate
        criteria = history.criteria if history.version else None
        seconds = candidate.dry_run.episode_seconds if candidate.dry_run else None
        return cls(
            session.env,
            _judged_checkpoint(session, evaluation),
            session.trajectory(evaluation),
            candidate.source,
            criteria,
            criteria.seconds if criteria else seconds,
            session.policy(evaluation),
            scheduler,
        )

    @cached_property
    def own_size(self) -> int:
        if self.env.backend.external or self.env.is_module:  # only a job opens it, and policies read it all
            return self.checkpoint.header.own_columns
        return self.env.open(1, stock=True).observation.shape[1]

    def widen(self, values: np.ndarray, fill: float = 0.0) -> np.ndarray:
        """Insert, along the last axis, the columns of the environment's observation that the policy skips."""
        read = self.checkpoint.header.own_columns
        return np.insert(values, [read] * (self.own_size - read), fill, axis=-1)

    def actor(self) -> Actor:
        actor = self.checkpoint.actor()
        (weight, bias), *rest = actor.layers
        layers = [(self.widen(weight), bias), *rest]
        return replace(actor, mean=self.widen(actor.mean), scale=self.widen(actor.scale, 1.0), layers=layers)

    @property
    def added(self) -> dict[str, int]:
        """The sizes of the inputs that follow the environment's observation."""
        return {name: size for name, size in self.checkpoint.header.inputs.items() if name != PRIVILEGED}

    @cached_property
    def inputs(self) -> list[dict[str, Any]]:
        """Every column of `obs`, in order, in groups with a name and a unit."""
        if self.env.is_module:  # only its code knows what each column is
            columns = tuple(map(str, range(self.own_size)))
            own = [Input(f"{self.env.id} observation", self.env.describe().observation, columns)]
        else:
            own = own_inputs(self.env, self.own_size)
        groups = [*own, *added_inputs(self.added, self.reward)]
        starts = np.cumsum([0, *(group.size for group in groups)]).tolist()
        return [asdict(group) | {"start": start} for group, start in zip(groups, starts, strict=False)]

    @property
    def needs_script(self) -> bool:
        """Gymnasium alone does not give its inputs."""
        return bool(self.reward and (self.added or self.env.is_own))

    def write_companions(self, out: Path, more: dict[str, str]) -> None:
        """The layout of its inputs, a script that builds them, and the data that the script reads."""
        assert self.reward
        layout, start = [], 0
        for name, size in [
            (f"{self.env.id} observation", self.own_size),
            *self.added.items(),
        ]:
            layout.append({"name": name, "start": start, "size": size})
            start += size
        contents, env = {"size": start, "obs": layout, "inputs": self.inputs, **more}, self.env
        model = out.with_name(f"{out.stem}_{PACKED}")
        if env.is_own or env.is_module:
            shutil.copyfile(env.packed, model)
        if env.is_own:
            robot, env = env.describe(), replace(env, kwargs={"xml_file": model.name})
            controls = [{"name": a.joint, "offset": a.offset, **_scales(a)} for a in robot.actuators]
            # An end effector's actions become controls by inverse kinematics, which the script runs.
            contents |= {"dt": robot.dt, "actions" if robot.end_effectors else "ctrl": controls}
        controller_file = None
        if controller := self.checkpoint.controller():
            arrays: dict[str, Any] = controller.arrays()
            np.savez(out.with_name(controller_file := f"{out.stem}_controller.npz"), **arrays)
            contents |= {"dt": self.env.describe().dt, "controller": controller_file}
        out.with_name(f"{out.stem}_layout.json").write_text(json.dumps(contents, indent=2) + "\n")
        script = observation_script(env, self.reward, self.seconds, out.name, controller_file, model.name)
        out.with_name(f"{out.stem}_obs.py").write_text(script, "utf-8")
