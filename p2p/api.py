"""The Python API. Each function does what the command of the same name does.

Bad input or set-up raises `InputError`. Ctrl-C leaves a session that `resume` goes on with.
"""

import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from p2p.envs.catalog import ENV_IDS, Env
from p2p.envs.robot import Robot
from p2p.errors import InputError
from p2p.exports.formats import export_session
from p2p.inputs.files import read_criteria, read_reward
from p2p.inputs.preflight import as_input_errors, choose_models, preflight
from p2p.jobs.faults import JobFailed
from p2p.jobs.lab import Lab
from p2p.jobs.results import DryRun
from p2p.loop.controller import drive, versions
from p2p.scheduler.local import LocalScheduler
from p2p.store import lock
from p2p.store.database import Store
from p2p.store.events import Requested, Resumed, Started, Stopped
from p2p.store.request import Budget, Request, Search
from p2p.store.session import Listener, Session
from p2p.store.summary import Summary

DEFAULT_TRAINING_SECONDS = 60.0
STOPPING_SECONDS = 60.0


def run(
    intent: str = "",
    *,
    env: str,
    model: str | None = None,
    vision_model: str | None = None,
    iterations: int = 5,
    minutes: float | None = None,
    max_cost: float | None = None,
    seed: int = 0,
    image: str | Path | None = None,
    video: str | Path | None = None,
    criteria: str | Path | None = None,
    pause: bool = False,
    ppo: Mapping[str, Any] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    cores: int | None = None,
    racing: bool = True,
    prescreen: bool = True,
    warm_start: bool = True,
    unconfined: bool = False,
    on_event: Listener | None = None,
) -> Summary:
    """Train a policy that does what `intent` says. `ppo` is the CLI's `--set`."""
    with tempfile.TemporaryDirectory(prefix="p2p-") as staging, as_input_errors():
        chosen, (author, vision) = Env.named(env, dict(env_kwargs or {})), choose_models(model, vision_model)
        references = []
        if image or video:
            from p2p.inputs.references import take_image, take_video

            given = ((take_image, image), (take_video, video))
            references = [take(path, Path(staging)) for take, path in given if path]
        request = Request(
            kind="run",
            env=chosen.id,
            env_kwargs=chosen.kwargs,
            seed=seed,
            ppo=dict(ppo or {}),
            cores=cores,
            intent=intent.strip(),
            model=author,
            vision_model=vision,
            references=references,
            criteria=read_criteria(criteria) if criteria else None,
            budget=Budget(iterations=iterations, minutes=minutes, max_cost=max_cost),
            search=Search(racing=racing, prescreen=prescreen, warm_start=warm_start),
            pause=pause,
            unconfined=unconfined,
        )
        return _start(request, on_event, Path(staging))


def train(
    *,
    env: str,
    reward: str | Path,
    seconds: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    cores: int | None = None,
    ppo: Mapping[str, Any] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    on_event: Listener | None = None,
) -> Summary:
    """Train on a reward file, or on the environment's own reward with `reward="stock"`."""
    if seconds is not None and steps is not None:
        raise InputError("Give --seconds or --steps, not both.")
    with as_input_errors():
        chosen = Env.named(env, dict(env_kwargs or {}))
        request = Request(
            kind="train",
            env=chosen.id,
            env_kwargs=chosen.kwargs,
            seed=seed,
            ppo=dict(ppo or {}),
            cores=cores,
            reward=None if reward == "stock" else read_reward(reward),
            steps=steps,
            seconds=DEFAULT_TRAINING_SECONDS if seconds is None and steps is None else seconds,
        )
        return _start(request, on_event)


def _start(request: Request, on_event: Listener | None, files: Path | None = None) -> Summary:
    with Store() as store, LocalScheduler() as scheduler:
        preflight(request)
        if request.reward is not None:
            _dry_run(scheduler, Env(request.env, request.env_kwargs), request.reward)
        session_id = store.new_id()
        with lock.hold(store.folder(session_id)):
            if files:
                shutil.copytree(
                    files, store.folder(session_id), dirs_exist_ok=True, copy_function=shutil.copyfile
                )
            session = Session(store, session_id, on_event)
            session.emit(Started(request=request, versions=versions()))
            drive(session, scheduler)
        return session.summary()


def resume(
    session_id: str,
    *,
    iterations: int | None = None,
    minutes: float | None = None,
    max_cost: float | None = None,
    on_event: Listener | None = None,
) -> Summary:
    """Go on from the last finished step. A budget given here replaces the old, counting from the start."""
    changes = {"iterations": iterations, "minutes": minutes, "max_cost": max_cost}
    changes = {name: value for name, value in changes.items() if value is not None}
    with Store() as store, lock.hold(store.folder(found := store.find(session_id))), as_input_errors():
        session = Session(store, found, on_event)
        history = session.history
        if changes and history.request.kind == "train":
            raise InputError("--iterations, --minutes and --max-cost apply to sessions of `p2p run` only.")
        if history.status in ("passed", "trained") or (history.status == "not_passed" and not changes):
            return session.summary()
        budget = Budget.model_validate(dict(history.request.budget) | changes)
        preflight(history.request.model_copy(update={"budget": budget}))
        with LocalScheduler() as scheduler:
            session.emit(Resumed(budget=budget, versions=versions()))
            drive(session, scheduler)
        return session.summary()


def cancel(session_id: str) -> Summary:
    """Stop it at once, and wait until it has. Its best result is kept."""
    return _ask_to_stop(session_id, "cancel")


def pause(session_id: str) -> Summary:
    """Stop it once its trials have saved their checkpoints, and wait until it has."""
    return _ask_to_stop(session_id, "pause")


def _ask_to_stop(session_id: str, action: Literal["cancel", "pause"]) -> Summary:
    with Store() as store:
        folder, deadline = store.folder(found := store.find(session_id)), time.monotonic() + STOPPING_SECONDS
        if lock.is_held(folder):
            store.append(found, Requested(action=action))
            while lock.is_held(folder) and time.monotonic() < deadline:
                time.sleep(0.1)
        if action == "cancel" and store.summary(found).status in ("interrupted", "paused"):
            with lock.hold(folder):
                session = Session(store, found)
                session.emit(Resumed(budget=session.history.request.budget, versions=versions()))
                session.emit(Stopped(status="cancelled", reason="It was cancelled."))
        return store.summary(found)


def check(file: str | Path, *, env: str, env_kwargs: Mapping[str, Any] | None = None) -> DryRun:
    """Dry-run a reward file, confined. A fault in it is an `InputError` that names its line or term."""
    with as_input_errors(), LocalScheduler() as scheduler:
        chosen = Env.named(env, dict(env_kwargs or {}))
        chosen.describe()
        return _dry_run(scheduler, chosen, read_reward(file))


def _dry_run(scheduler: LocalScheduler, env: Env, source: str) -> DryRun:
    try:
        return Lab(scheduler, env).dry_run(source)
    except JobFailed as error:
        raise InputError(str(error)) from error


def show(session_id: str) -> Summary:
    with Store() as store:
        return store.summary(store.find(session_id))


def sessions() -> list[Summary]:
    """What `p2p list` prints, newest first."""
    with Store() as store:
        return store.summaries()


def export(session_id: str, *, format: str, out: str | Path) -> list[Path]:
    """Write the best policy, or its episodes, to `out`. Returns every file written."""
    with Store() as store:
        return export_session(Session(store, store.find(session_id)), format, Path(out).expanduser())


def robots() -> list[Robot]:
    """What `p2p envs` prints."""
    return [Env(env_id).describe() for env_id in ENV_IDS]


def robot(env: str, env_kwargs: Mapping[str, Any] | None = None) -> Robot:
    with as_input_errors():
        return Env.named(env, dict(env_kwargs or {})).describe()
