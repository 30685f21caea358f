"""`p2p bench`, which runs a sweep, and `p2p sweeps`, which looks after those in the store."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from typer import Argument, Exit, Option, Typer

from p2p.cli import options, text
from p2p.cli.options import Cluster, Json, Nodes, Set
from p2p.errors import InputError

Value = TypeVar("Value")
LONGEST_RANGE = 10_000
WHICH, EACH, WHOLE = "Which intents", "Each case (a list, with commas, is swept over)", "The whole sweep"
SweepId = Annotated[str, Argument(metavar="ID", help="A sweep's id, the start of one, or `last`.")]

app = Typer(help="Look at, stop and remove the sweeps of `p2p bench`.", no_args_is_help=True)


def _in(panel: str, help: str, *names: str, metavar: str | None = None, default: str | bool = False) -> Any:
    return Option(*names, help=help, metavar=metavar, show_default=default, rich_help_panel=panel)


Several = list[str] | None


def bench(
    suite: Annotated[
        str | None,
        Argument(metavar="SUITE", help="quick, full, robots, or a CSV of env_id and instruction."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the results here. The same command again resumes.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the cases as read, and spend nothing.")] = False,
    resume: Annotated[str | None, Option(metavar="ID", help="Go on with this sweep, or `last`.")] = None,
    env: Annotated[Several, _in(WHICH, "Only these robots.", metavar="IDS")] = None,
    category: Annotated[Several, _in(WHICH, "Only these categories.", metavar="NAMES")] = None,
    difficulty: Annotated[Several, _in(WHICH, "Only these difficulties.", metavar="NAMES")] = None,
    lines: Annotated[Several, _in(WHICH, "Only these lines of the CSV.", metavar="2,5-9")] = None,
    match: Annotated[str | None, _in(WHICH, "Only instructions with this in them.", metavar="TEXT")] = None,
    seeds: Annotated[Several, _in(EACH, "Seeds.", "--seeds", "--seed", metavar="0-2,7", default="0")] = None,
    model: Annotated[
        Several,
        _in(
            EACH,
            "builtin, gemini:NAME or openai:NAME.",
            "--model",
            "--models",
            metavar="LIST",
            default="by key",
        ),
    ] = None,
    iterations: Annotated[Several, _in(EACH, "Rounds of rewards.", metavar="LIST", default="5")] = None,
    minutes: Annotated[Several, _in(EACH, "A limit on its time.", metavar="LIST")] = None,
    steps: Annotated[Several, _in(EACH, "A limit on its steps.", metavar="LIST")] = None,
    case_cost: Annotated[float | None, _in(EACH, "A limit on its model calls.", metavar="USD")] = None,
    vision_model: Annotated[str | None, _in(EACH, "The video judge, or none.", default="--model")] = None,
    cores: Annotated[int | None, _in(EACH, "It uses at most this many.", default="4")] = None,
    triage: Annotated[
        Literal["auto", "off"] | None, _in(EACH, "Fix failed training.", default="auto")
    ] = None,
    racing: Annotated[bool, _in(EACH, "Race several rewards and seeds.", default=True)] = True,
    prescreen: Annotated[
        bool, _in(EACH, "Replay new rewards on stored rollouts first.", default=True)
    ] = True,
    warm_start: Annotated[bool, _in(EACH, "Also train on from the best policy.", default=True)] = True,
    planning: Annotated[bool, _in(EACH, "Make a sketch physical before training.", default=True)] = True,
    starts: Annotated[
        bool, _in(EACH, "Also start episodes along the plan and before failures.", default=True)
    ] = True,
    chaining: Annotated[bool, _in(EACH, "Also train a policy for each stage.", default=True)] = True,
    set_: Set = None,
    unconfined: Annotated[
        bool, _in(EACH, "Run model code where files cannot be confined.", "--unconfined")
    ] = False,
    stages: Annotated[
        str | None, _in(WHOLE, "N stages of a like mix, or the easiest first.", metavar="N|difficulty")
    ] = None,
    gate: Annotated[str | None, _in(WHOLE, "The pass rate that a stage needs.", metavar="0..1|none")] = None,
    max_cost: Annotated[str | None, _in(WHOLE, "Call no model past this cost.", metavar="USD|none")] = None,
    parallel: Annotated[
        str | None, _in(WHOLE, "Cases at once.", metavar="N|none", default="slots / --cores")
    ] = None,
    nodes: Nodes = None,
    cluster: Cluster = None,
    detach: Annotated[bool, _in(WHOLE, "Return at once, and let it run on alone.", "--detach")] = False,
    as_json: Json = False,
) -> None:
    """Sweep a suite of intents over seeds, models and budgets, and report how many truly pass."""
    from p2p.benchmarks.sweep.bench import bench
    from p2p.cli.sweep_text import SweepProgress, print_sweep

    progress = SweepProgress(text.ERR)
    try:
        with progress:
            sweep = bench(
                suite,
                out=out,
                dry_run=dry_run,
                resume=resume,
                env=_words(env),
                category=_words(category),
                difficulty=_words(difficulty),
                lines=_ranges("--lines", lines),
                match=match,
                seeds=_ranges("--seeds", seeds),
                model=_words(model),
                vision_model=vision_model,
                iterations=_numbers("--iterations", iterations, int),
                minutes=_numbers("--minutes", minutes, float),
                steps=_numbers("--steps", steps, int),
                case_cost=case_cost,
                cores=cores,
                ppo=options.ppo_settings(set_),
                triage=triage,
                racing=racing,
                prescreen=prescreen,
                warm_start=warm_start,
                planning=planning,
                starts=starts,
                chaining=chaining,
                unconfined=unconfined,
                stages=_stages(stages),
                gate=options.limit("--gate", gate, float),
                max_cost=options.limit("--max-cost", max_cost, float),
                parallel=options.limit("--parallel", parallel, int),
                nodes=options.names(nodes),
                cluster=cluster,
                detach=detach,
                on_progress=progress.show,
            )
    except KeyboardInterrupt:
        if progress.sweep is None:
            raise Exit(1) from None
        sweep = progress.sweep
    print_sweep(sweep, as_json)
    raise Exit(0 if sweep.ok or dry_run or detach else 1)


def _words(given: Several) -> list[str]:
    return [word.strip() for words in given or () for word in words.split(",") if word.strip()]


def _numbers(flag: str, given: Several, kind: Callable[[str], Value]) -> list[Value]:
    words = _words(given)
    if any(re.fullmatch(r"0\d\d", word) for word in words):
        raise InputError(f"{flag} is a list, so 100,000 would be two values. Write 100000.")
    try:
        return [kind(word) for word in words]
    except ValueError:
        whole = "whole " * (kind is int)
        raise InputError(
            f"{flag} takes {whole}numbers with commas between, not {','.join(words)!r}."
        ) from None


def _ranges(flag: str, given: Several) -> list[int]:
    numbers: list[int] = []
    for word in _words(given):
        found = re.fullmatch(r"(\d{1,10})(?:-(\d{1,10}))?", word)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not 0 < len(span) <= LONGEST_RANGE:
            raise InputError(
                f"{flag} takes numbers and ranges of up to {LONGEST_RANGE:,}, as in 0-2,7. Not {word!r}."
            )
        numbers += span
    return numbers


def _stages(given: str | None) -> int | Literal["difficulty"] | None:
    if given is None:
        return None
    if given.strip().lower() == "difficulty":
        return "difficulty"
    if not re.fullmatch(r"[1-9]\d{0,8}", given.strip()):
        raise InputError(f"--stages takes a number from 1, or the word difficulty. Not {given!r}.")
    return int(given)


@app.command("list")
def list_(
    deleted: Annotated[bool, Option("--deleted", help="Those that can be restored.")] = False,
    as_json: Json = False,
) -> None:
    """List sweeps, newest first."""
    from p2p import sweeps
    from p2p.cli.sweep_text import print_sweeps

    found = sweeps.list(deleted=deleted)
    if as_json:
        print(json.dumps([it.model_dump(mode="json", exclude={"by", "cases"}) for it in found], indent=2))
    else:
        print_sweeps(found)


@app.command()
def show(sweep_id: SweepId, as_json: Json = False) -> None:
    """Show a sweep's results so far, and bring its files up to date."""
    from p2p import sweeps
    from p2p.cli.sweep_text import print_sweep
    from p2p.sweeps.files import refresh

    refresh(sweep_id)
    print_sweep(sweeps.show(sweep_id), as_json)


@app.command()
def stop(sweep_id: SweepId, as_json: Json = False) -> None:
    """Stop a sweep at its sessions' next checkpoints. `p2p bench --resume` goes on with it."""
    from p2p import sweeps
    from p2p.cli.sweep_text import print_sweep

    print_sweep(sweeps.stop(sweep_id), as_json)


@app.command()
def delete(
    sweep_id: SweepId,
    forever: Annotated[bool, Option("--forever", help="Remove its record. There is no undo.")] = False,
) -> None:
    """Take a sweep off the list, until `p2p sweeps restore`. Its sessions stay, and so does its --out."""
    from p2p import sweeps

    sweeps.delete(sweep_id, forever=forever)


@app.command()
def restore(sweep_id: SweepId, as_json: Json = False) -> None:
    """Bring a deleted sweep back."""
    from p2p import sweeps
    from p2p.cli.sweep_text import print_sweep

    print_sweep(sweeps.restore(sweep_id), as_json)
