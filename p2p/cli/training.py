"""The commands that train, and the dry run of a reward."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import p2p
from p2p.cli import options, text
from p2p.cli.follow import follow
from p2p.cli.options import (
    Cluster,
    Cores,
    Deployable,
    Detach,
    EnvId,
    EnvKwargs,
    Json,
    MaxCost,
    Minutes,
    Nodes,
    Seed,
    SessionId,
    Set,
    Simulator,
    Steps,
    Terrain,
)
from p2p.errors import InputError


def run(
    env: EnvId,
    intent: Annotated[
        str, Argument(metavar="INTENT", help='What the robot should do: "do a backflip".')
    ] = "",
    model: Annotated[
        str | None, Option(help="builtin, gemini:NAME or openai:NAME.", show_default="by the key that is set")
    ] = None,
    vision_model: Annotated[
        str | None, Option(help="The video judge, or none.", show_default="--model")
    ] = None,
    iterations: Annotated[int, Option(help="Write at most this many rounds of rewards.")] = 5,
    minutes: Minutes = None,
    steps: Steps = None,
    max_cost: MaxCost = None,
    seed: Seed = 0,
    image: Annotated[Path | None, Option(help="A picture of what is wanted.")] = None,
    video: Annotated[Path | None, Option(help="A video of what is wanted.")] = None,
    motion: Annotated[
        Path | None, Option(help="A clip to imitate: an npz, a csv or a BVH file. INTENT is then optional.")
    ] = None,
    motion_fps: Annotated[
        float | None, Option(help="The clip's frames a second.", show_default="its own, or 30 for a csv")
    ] = None,
    motion_window: Annotated[
        str | None,
        Option(metavar="START:END", help="The seconds of the clip to imitate.", show_default="all"),
    ] = None,
    criteria: Annotated[Path | None, Option(help="Judge by this JSON file's criteria.")] = None,
    reward: Annotated[
        Path | None, Option(help="Start from this reward file. With --criteria, INTENT may be any text.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the reading and the criteria, and train nothing.")
    ] = False,
    pause: Annotated[bool, Option("--pause", help="Pause after every iteration.")] = False,
    set_: Set = None,
    env_kwargs: EnvKwargs = None,
    deployable: Deployable = False,
    terrain: Terrain = None,
    cores: Cores = None,
    sim: Simulator = "auto",
    racing: Annotated[bool, Option(help="Race several rewards and seeds.")] = True,
    prescreen: Annotated[bool, Option(help="Replay new rewards on stored rollouts first.")] = True,
    warm_start: Annotated[bool, Option(help="Also train on from the best policy.")] = True,
    planning: Annotated[bool, Option(help="Make a sketch physical before training.")] = True,
    starts: Annotated[bool, Option(help="Also start episodes along the plan and before failures.")] = True,
    chaining: Annotated[bool, Option(help="Also train a policy for each stage.")] = True,
    lessons: Annotated[bool, Option(help="Let a model read and leave notes on this robot.")] = True,
    unconfined: Annotated[
        bool, Option("--unconfined", help="Run model code where files cannot be confined.")
    ] = False,
    nodes: Nodes = None,
    cluster: Cluster = None,
    triage: Annotated[
        Literal["auto", "ask", "off"], Option(help="When training fails: mend it, ask first, or do not look.")
    ] = "auto",
    review: Annotated[bool, Option("--review", help="Pause once the criteria are written.")] = False,
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """Train a policy that does what a sentence says."""
    with _errors_as_json(as_json):
        shared: dict[str, Any] = {
            "env": env,
            "model": model,
            "vision_model": vision_model,
            "max_cost": max_cost,
            "seed": seed,
            "image": image,
            "video": video,
            "motion": motion,
            "motion_fps": motion_fps,
            "motion_window": motion_window,
            "criteria": criteria,
            "reward": reward,
            "ppo": options.ppo_settings(set_),
            "env_kwargs": options.env_kwargs(env_kwargs),
            "deployable": deployable,
            "terrain": terrain,
            "cores": cores,
            "unconfined": unconfined,
        }
        if dry_run:
            preview = p2p.preview(intent, **shared)
            if as_json:
                print(json.dumps(preview.model_dump(mode="json"), indent=2))
            else:
                text.print_preview(preview)
            return
        follow(
            lambda listener: p2p.run(
                intent,
                **shared,
                iterations=iterations,
                minutes=minutes,
                steps=steps,
                pause=pause,
                racing=racing,
                prescreen=prescreen,
                warm_start=warm_start,
                planning=planning,
                starts=starts,
                chaining=chaining,
                lessons=lessons,
                sim=sim,
                nodes=options.names(nodes),
                cluster=cluster,
                triage=triage,
                review=review,
                detach=detach,
                on_event=listener,
            ),
            as_json,
        )


@contextmanager
def _errors_as_json(as_json: bool) -> Iterator[None]:
    """The error still goes to stderr too, and the exit code is still 2."""
    try:
        yield
    except InputError as error:
        if as_json:
            print(json.dumps({"error": str(error), "suggestion": error.suggestion}, indent=2))
        raise


def train(
    env: EnvId,
    reward: Annotated[str, Option(metavar="FILE|stock", help="A reward file, or the environment's own.")],
    seconds: Annotated[float | None, Option(help="Train for this long.", show_default="60")] = None,
    steps: Annotated[int | None, Option(help="Or for this many steps, rounded up to whole updates.")] = None,
    seed: Seed = 0,
    cores: Cores = None,
    sim: Simulator = "auto",
    set_: Set = None,
    env_kwargs: EnvKwargs = None,
    deployable: Deployable = False,
    terrain: Terrain = None,
    nodes: Nodes = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Train once, on a reward of your own."""
    ppo, kwargs = options.ppo_settings(set_), options.env_kwargs(env_kwargs)
    follow(
        lambda listener: p2p.train(
            env=env,
            reward=reward,
            seconds=seconds,
            steps=steps,
            seed=seed,
            cores=cores,
            sim=sim,
            ppo=ppo,
            env_kwargs=kwargs,
            deployable=deployable,
            terrain=terrain,
            nodes=options.names(nodes),
            cluster=cluster,
            on_event=listener,
        ),
        as_json,
    )


def resume(
    session_id: SessionId,
    iterations: Annotated[int | None, Option(help="Write at most this many rounds of rewards.")] = None,
    minutes: Annotated[str | None, Option(metavar="N|none", help="A new limit on its time.")] = None,
    steps: Annotated[str | None, Option(metavar="N|none", help="A new limit on its steps.")] = None,
    max_cost: Annotated[
        str | None, Option(metavar="USD|none", help="A new limit on its model calls.")
    ] = None,
    nodes: Annotated[
        str | None, Option(metavar="NAMES", help="Move to these, with commas.", show_default="as before")
    ] = None,
    cluster: Cluster = None,
    vision_model: Annotated[
        str | None, Option(help="Another video judge, or none.", show_default="as before")
    ] = None,
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """Go on with a session from its last finished step. New limits count from its start."""
    follow(
        lambda listener: p2p.resume(
            session_id,
            iterations=iterations,
            minutes=options.limit("--minutes", minutes, float),
            steps=options.limit("--steps", steps, int),
            max_cost=options.limit("--max-cost", max_cost, float),
            nodes=options.names(nodes),
            cluster=cluster,
            vision_model=vision_model,
            detach=detach,
            on_event=listener,
        ),
        as_json,
    )


def check(
    file: Annotated[Path, Argument(metavar="FILE", help="A reward, in Python.")],
    env: EnvId,
    env_kwargs: EnvKwargs = None,
    deployable: Deployable = False,
    terrain: Terrain = None,
    picture: Annotated[
        Path | None,
        Option(metavar="JPEG", help="Where to draw its SKETCH. Default: NAME.sketch.jpg, beside it."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Dry-run a reward file, confined, and draw its sketch."""
    result = p2p.check(
        file,
        env=env,
        env_kwargs=options.env_kwargs(env_kwargs),
        picture=picture,
        deployable=deployable,
        terrain=terrain,
    )
    if as_json:
        print(result.model_dump_json(indent=2))
        return
    text.print_dry_run(result)
    if sketch := result.sketch:
        drawn = sketch.picture or "not drawn, as nothing can draw here. `p2p doctor` says why."
        text.OUT.print(text.plain(f"Sketch of {sketch.seconds:.3g} s: {drawn}"), soft_wrap=True)
        for problem in sketch.problems:
            text.OUT.print(text.plain(f"  {problem}", "yellow"))
