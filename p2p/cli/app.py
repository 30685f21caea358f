"""The commands. Exit codes: 0 passed or done, 1 did not pass or failed, 2 bad input or set-up."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

import p2p
from p2p.cli import bench as bench_commands
from p2p.cli import nodes as node_commands
from p2p.cli import options, steering, text
from p2p.cli import triage as triage_commands
from p2p.cli.following import follow, report
from p2p.cli.options import (
    Cluster,
    Cores,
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
    Steps,
)
from p2p.cli.serve import serve
from p2p.errors import InputError

# A pretty traceback could print local variables, and with them a key.
app = Typer(
    help="Prompt to policy: a sentence in, a verified policy and its video out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app(prog_name="p2p")
    except InputError as error:
        text.ERR.print(text.plain(f"Error: {error}", "red"), soft_wrap=True)
        sys.exit(2)


@app.command()
def run(
    env: EnvId,
    intent: Annotated[
        str, Argument(metavar="INTENT", help='What the robot should do: "do a backflip".')
    ] = "",
    model: Annotated[
        str | None, Option(help="builtin or provider:name.", show_default="by the key that is set")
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
    criteria: Annotated[Path | None, Option(help="Judge by this JSON file's criteria.")] = None,
    pause: Annotated[bool, Option("--pause", help="Pause after every iteration.")] = False,
    set_: Set = None,
    env_kwargs: EnvKwargs = None,
    cores: Cores = None,
    racing: Annotated[bool, Option(help="Race several rewards and seeds.")] = True,
    prescreen: Annotated[bool, Option(help="Replay new rewards on stored rollouts first.")] = True,
    warm_start: Annotated[bool, Option(help="Also train on from the best policy.")] = True,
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
    follow(
        lambda listener: p2p.run(
            intent,
            env=env,
            model=model,
            vision_model=vision_model,
            iterations=iterations,
            minutes=minutes,
            steps=steps,
            max_cost=max_cost,
            seed=seed,
            image=image,
            video=video,
            criteria=criteria,
            pause=pause,
            ppo=options.ppo_settings(set_),
            env_kwargs=options.env_kwargs(env_kwargs),
            cores=cores,
            racing=racing,
            prescreen=prescreen,
            warm_start=warm_start,
            unconfined=unconfined,
            nodes=options.names(nodes),
            cluster=cluster,
            triage=triage,
            review=review,
            detach=detach,
            on_event=listener,
        ),
        as_json,
    )


@app.command()
def train(
    env: EnvId,
    reward: Annotated[str, Option(metavar="FILE|stock", help="A reward file, or the environment's own.")],
    seconds: Annotated[float | None, Option(help="Train for this long.", show_default="60")] = None,
    steps: Annotated[int | None, Option(help="Or for this many steps, rounded up to whole updates.")] = None,
    seed: Seed = 0,
    cores: Cores = None,
    set_: Set = None,
    env_kwargs: EnvKwargs = None,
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
            ppo=ppo,
            env_kwargs=kwargs,
            nodes=options.names(nodes),
            cluster=cluster,
            on_event=listener,
        ),
        as_json,
    )


@app.command()
def resume(
    session_id: SessionId,
    iterations: Annotated[int | None, Option(help="A new limit, counted from the session's start.")] = None,
    minutes: Minutes = None,
    steps: Steps = None,
    max_cost: MaxCost = None,
    nodes: Nodes = None,
    cluster: Cluster = None,
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """Go on with a session from its last finished step."""
    follow(
        lambda listener: p2p.resume(
            session_id,
            iterations=iterations,
            minutes=minutes,
            steps=steps,
            max_cost=max_cost,
            nodes=options.names(nodes),
            cluster=cluster,
            detach=detach,
            on_event=listener,
        ),
        as_json,
    )


@app.command()
def check(file: Path, env: EnvId, env_kwargs: EnvKwargs = None, as_json: Json = False) -> None:
    """Dry-run a reward file, confined."""
    result = p2p.check(file, env=env, env_kwargs=options.env_kwargs(env_kwargs))
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        text.print_dry_run(result)


@app.command("list")
def list_(
    deleted: Annotated[bool, Option("--deleted", help="Those that can be restored.")] = False,
    as_json: Json = False,
) -> None:
    """List sessions, newest first."""
    summaries = p2p.sessions(deleted=deleted)
    if as_json:
        print(json.dumps([summary.model_dump(mode="json") for summary in summaries], indent=2))
    else:
        text.print_sessions(summaries)


@app.command()
def show(
    session_id: SessionId,
    full: Annotated[
        bool, Option("--full", help="Also every iteration, the judges' evidence and model calls.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show a session's verdict."""
    summary = p2p.show(session_id)
    if not full:
        return report(summary, as_json)
    from p2p.cli.record import print_record

    return print_record(summary, as_json)


@app.command()
def pause(
    session_id: SessionId,
    each: Annotated[
        bool | None,
        Option(
            "--each/--no-each", help="Not now, but after every iteration; or no longer.", show_default=False
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Pause a running session."""
    report(p2p.pause(session_id) if each is None else p2p.pause_each_iteration(session_id, each), as_json)


@app.command()
def cancel(session_id: SessionId, as_json: Json = False) -> None:
    """Stop a session at once. Its best result is kept."""
    report(p2p.cancel(session_id), as_json)


@app.command()
def export(
    session_id: SessionId,
    format_: Annotated[
        str, Option("--format", help="onnx, sb3, trajectory, lerobot, reward, criteria or evidence.")
    ],
    out: Annotated[Path, Option(help="The file to write, or for lerobot the folder.")],
    episodes: Annotated[
        str | None, Option(help="For lerobot: saved, evaluation or all. Default: saved, if any.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Export a session's best policy."""
    with text.progress("Drawing the videos") as show:
        written = p2p.export(session_id, format=format_, out=out, episodes=episodes, on_progress=show)
    files = list(map(str, written))
    print(json.dumps(files) if as_json else "\n".join(files))


@app.command()
def envs(env: Annotated[str | None, Argument(metavar="[ID]")] = None, as_json: Json = False) -> None:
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


@app.command()
def doctor(as_json: Json = False) -> None:
    """Check the store, training, video, models and confinement."""
    checks = p2p.doctor()
    if as_json:
        print(json.dumps([asdict(result) for result in checks], indent=2))
    else:
        text.print_checks(checks)
    raise Exit(2 if any(result.status == "error" for result in checks) else 0)


app.add_typer(node_commands.app, name="nodes")
app.add_typer(bench_commands.app, name="sweeps")
for command in (*steering.COMMANDS, *triage_commands.COMMANDS, bench_commands.bench, serve):
    app.command()(command)
