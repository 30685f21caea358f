"""Starting a session, or previewing how one would start."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from p2p.api.controller import dry_run, hand_over, local_scheduler
from p2p.envs.catalog import Env
from p2p.envs.robot import DOUBT
from p2p.envs.words import clip_in_words
from p2p.errors import InputError
from p2p.inputs.environment import chosen_env, settle
from p2p.inputs.files import read_criteria, read_reward
from p2p.inputs.motion import DEFAULT_INTENT, MotionFile
from p2p.inputs.preflight import as_input_errors, choose_models, preflight
from p2p.judges.claims import reading_of
from p2p.judges.criteria import Criteria
from p2p.loop.driver import drive, versions
from p2p.reward_templates.reader import read
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.scheduler.remote.host import LOCAL
from p2p.store import lock
from p2p.store.database import Store
from p2p.store.events import Event, Started
from p2p.store.request import BUILTIN, Budget, Request, Search
from p2p.store.session import Listener, Session
from p2p.store.steering import RewardEdited
from p2p.store.summary import Summary
from p2p.training.presets import Sim, preset_for
from p2p.training.results import DryRun

DEFAULT_TRAINING_SECONDS = 60.0


def run(
    intent: str = "",
    *,
    env: str,
    model: str | None = None,
    vision_model: str | None = None,
    iterations: int = 5,
    minutes: float | None = None,
    steps: int | None = None,
    max_cost: float | None = None,
    seed: int = 0,
    image: str | Path | None = None,
    video: str | Path | None = None,
    criteria: str | Path | None = None,
    reward: str | Path | None = None,
    pause: bool = False,
    ppo: Mapping[str, Any] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    cores: int | None = None,
    racing: bool = True,
    prescreen: bool = True,
    warm_start: bool = True,
    unconfined: bool = False,
    nodes: Sequence[str] | None = None,
    cluster: str | None = None,
    triage: Literal["auto", "ask", "off"] = "auto",
    review: bool = False,
    detach: bool = False,
    on_event: Listener | None = None,
    lessons: bool = True,
    planning: bool = True,
    starts: bool = True,
    chaining: bool = True,
    sim: Sim = "auto",
    deployable: bool = False,
    terrain: str | None = None,
    motion: str | Path | None = None,
    motion_fps: float | None = None,
    motion_window: str | None = None,
) -> Summary:
    """Train a policy that does what `intent` says. `ppo` is the CLI's `--set`.

    The first iteration trains the file `reward`, if there is one. With `criteria` too, no model is needed
    and `intent` is only a title.

    `review` pauses once the criteria are written. `detach` returns at once, and the session runs on alone.
    Without `lessons`, a model neither reads nor leaves notes on the robot. Without `planning`, a sketch is
    followed as it was drawn. Without `starts`, no training episode starts along a plan or just before a
    failure. Without `chaining`, a reward with stages trains only as one policy. `sim` is what trains a MuJoCo
    robot: "mujoco", "warp", or with "auto" MuJoCo Warp wherever a trial has a GPU.

    A `deployable` policy reads only sensors, sets joint targets, and is trained and judged under
    randomisation. `terrain` is "rough", "slope" or "stairs".

    `motion` is a clip to imitate, and `intent` is then optional. `motion_fps` goes over the clip's own rate,
    and `motion_window`, such as "10:20", chooses its seconds.
    """
    clip = MotionFile.of(motion, motion_fps, motion_window)
    with tempfile.TemporaryDirectory(prefix="p2p-") as staging, as_input_errors():
        request = _run_request(
            Path(staging),
            intent,
            chosen_env(env, env_kwargs, deployable, terrain),
            choose_models(model, vision_model),
            clip=clip,
            image=image,
            video=video,
            criteria=criteria,
            reward=reward,
            seed=seed,
            ppo=dict(ppo or {}),
            cores=cores,
            sim=sim,
            nodes=nodes,
            cluster=cluster,
            budget=Budget(iterations=iterations, minutes=minutes, steps=steps, max_cost=max_cost),
            search=Search(
                racing=racing,
                prescreen=prescreen,
                warm_start=warm_start,
                lessons=lessons,
                planning=planning,
                starts=starts,
                chaining=chaining,
            ),
            pause=pause,
            review=review,
            triage=triage,
            unconfined=unconfined,
        )
        return _start(request, on_event, Path(staging), detach, clip)


def _run_request(
    staging: Path,
    intent: str,
    env: Env,
    models: tuple[str, str | None],
    *,
    clip: MotionFile | None,
    image: str | Path | None,
    video: str | Path | None,
    criteria: str | Path | None,
    reward: str | Path | None,
    **fields: Any,
) -> Request:
    """Reads the person's files. References are copied to `staging`."""
    references = []
    if image or video:
        from p2p.inputs.references import take_image, take_video

        given = ((take_image, image), (take_video, video))
        references = [take(path, staging) for take, path in given if path]
    own_criteria = read_criteria(criteria) if criteria else None
    source = None if reward is None else read_reward(reward)
    intent = intent.strip() or (DEFAULT_INTENT if clip else "")
    if own_criteria and source is not None and not intent:
        intent = own_criteria.reading.strip() or reading_of(own_criteria.criteria)
    return Request(
        kind="run",
        env=env.id,
        env_kwargs=env.kwargs,
        conditions=env.conditions,
        intent=intent,
        model=models[0],
        vision_model=models[1],
        references=references,
        criteria=own_criteria,
        reward=source,
        **fields,
    )


class Preview(Criteria):
    """The criteria that a session would be judged by, and how they came about."""

    restated: list[str]
    """The clauses that `builtin` took to say what a skill does anyway."""
    cost_usd: float | None = 0.0
    """Of asking the model. None if its price is not known."""
    notes: list[str]
    """What was assumed of a clip, such as its frame rate."""


def preview(
    intent: str = "",
    *,
    env: str,
    model: str | None = None,
    vision_model: str | None = None,
    max_cost: float | None = None,
    seed: int = 0,
    image: str | Path | None = None,
    video: str | Path | None = None,
    criteria: str | Path | None = None,
    reward: str | Path | None = None,
    ppo: Mapping[str, Any] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    cores: int | None = None,
    unconfined: bool = False,
    deployable: bool = False,
    terrain: str | None = None,
    motion: str | Path | None = None,
    motion_fps: float | None = None,
    motion_window: str | None = None,
) -> Preview:
    """`p2p run --dry-run`: how `run` would read the intent. It trains nothing, and leaves no session.

    A model is asked, and paid, as in a session, and may answer otherwise the next time.
    """
    clip = MotionFile.of(motion, motion_fps, motion_window)
    with (
        tempfile.TemporaryDirectory(prefix="p2p-") as temporary,
        as_input_errors(),
        local_scheduler() as scheduler,
    ):
        (files := Path(temporary, "files")).mkdir()
        request = _run_request(
            files,
            intent,
            chosen_env(env, env_kwargs, deployable, terrain),
            choose_models(model, vision_model),
            clip=clip,
            image=image,
            video=video,
            criteria=criteria,
            reward=reward,
            seed=seed,
            ppo=dict(ppo or {}),
            cores=cores,
            nodes=[LOCAL],
            budget=Budget(max_cost=max_cost),
            review=True,
            unconfined=unconfined,
        )
        request, kept, _ = _check_request(request, files, scheduler, clip)
        notes = (
            [f"The clip: {note}" for note in request.conditions.clip.notes] if request.conditions.clip else []
        )
        if request.model == BUILTIN and not (request.criteria or request.references):
            reading = read(request.intent, kept.describe())
            return Preview(**reading.composition.criteria(), restated=reading.restated, notes=notes)
        # A session that pauses for review, in a store that goes with the temporary folder.
        with Store(Path(temporary, "store")) as store:
            shutil.copytree(files, store.folder(session_id := store.new_id()), dirs_exist_ok=True)
            with lock.hold(store.folder(session_id)):
                session = Session(store, session_id)
                session.emit(Started(request=request, versions={}))
                drive(session, scheduler)
            if not session.history.version:
                raise InputError(f"No criteria were written. {session.history.reason}")
            cost = session.summary().cost_usd
            return Preview(**dict(session.history.criteria), restated=[], cost_usd=cost, notes=notes)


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
    nodes: Sequence[str] | None = None,
    cluster: str | None = None,
    on_event: Listener | None = None,
    sim: Sim = "auto",
    deployable: bool = False,
    terrain: str | None = None,
) -> Summary:
    """Train on a reward file, or on the environment's own reward with `reward="stock"`."""
    if seconds is not None and steps is not None:
        raise InputError("Give --seconds or --steps, not both.")
    with tempfile.TemporaryDirectory(prefix="p2p-") as staging, as_input_errors():
        chosen = chosen_env(env, env_kwargs, deployable, terrain)
        if chosen.is_own and reward == "stock":
            raise InputError(f"{chosen.id} has no reward of its own. Give --reward a file, or use `p2p run`.")
        request = Request(
            kind="train",
            env=chosen.id,
            env_kwargs=chosen.kwargs,
            conditions=chosen.conditions,
            seed=seed,
            ppo=dict(ppo or {}),
            cores=cores,
            sim=sim,
            nodes=nodes,
            cluster=cluster,
            reward=None if reward == "stock" else read_reward(reward),
            steps=steps,
            seconds=DEFAULT_TRAINING_SECONDS if seconds is None and steps is None else seconds,
        )
        return _start(request, on_event, Path(staging))


def _check_request(
    request: Request, files: Path, scheduler: LocalScheduler, clip: MotionFile | None
) -> tuple[Request, Env, DryRun | None]:
    """Returns what `settle` does, and the dry run of the person's reward."""
    request, env = settle(request, files, scheduler, clip)
    preflight(request, env)
    if request.reward is None:
        return request, env, None
    result = dry_run(scheduler, env, request.reward)
    preset_for(env.describe()).ppo.changed(result.ppo | request.ppo)
    return request, env, result


def _start(
    request: Request,
    on_event: Listener | None,
    files: Path,
    detach: bool = False,
    clip: MotionFile | None = None,
) -> Summary:
    """`files` become the session's folder, once nothing is known to be wrong."""
    with Store() as store, local_scheduler() as scheduler:
        request, env, checked = _check_request(request, files, scheduler, clip)
        session_id = store.new_id()
        with lock.hold(store.folder(session_id)) as held:
            shutil.copytree(
                files, store.folder(session_id), dirs_exist_ok=True, copy_function=shutil.copyfile
            )
            session = Session(store, session_id, on_event)
            events: list[Event] = [Started(request=request, versions=versions(request.env))]
            if request.kind == "run" and request.reward and checked:
                events.append(RewardEdited(source=request.reward, dry_run=checked))
            session.emit(*events)
            if (env.is_own or env.is_module) and (notes := env.describe().notes):
                session.notice(" ".join(note for note in notes if not note.startswith(DOUBT)))
                for doubt in (note for note in notes if note.startswith(DOUBT)):
                    session.notice(doubt)
            if info := request.conditions.clip:
                session.notice(clip_in_words(info))
            if detach:
                hand_over(session, held)
            else:
                drive(session, scheduler)
        return session.summary()
