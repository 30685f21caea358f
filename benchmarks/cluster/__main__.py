"""`python -m p2p.benchmarks.cluster PART --out FILE`, as root. It adds to FILE, and skips what is in it."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from p2p.benchmarks.cluster import network


class Part(StrEnum):
    FAULTS = "faults"
    DISPATCH = "dispatch"
    QUEUE = "queue"
    SESSION = "session"


def main(
    part: Part,
    out: Annotated[Path, typer.Option(help="A file of JSON lines.")],
    seeds: Annotated[int, typer.Option(min=1, help="For faults: how many of each kind.")] = 3,
    jobs: Annotated[int, typer.Option(min=1, help="For queue: its length.")] = 100,
) -> None:
    network.isolate()
    done = {json.loads(line)["name"] for line in out.read_text().splitlines()} if out.exists() else set()
    with network.two_hosts() as (root, boxes):
        for name, measure in _measurements(part, root, boxes, seeds, jobs).items():
            if name not in done:
                line = json.dumps({"name": name} | measure())
                print(line, flush=True)
                with out.open("a") as file:
                    file.write(line + "\n")


def _measurements(
    part: Part, root: Path, boxes: dict[str, network.Box], seeds: int, jobs: int
) -> dict[str, Callable[[], dict[str, Any]]]:
    """Each part imports only what it needs, or the controller's memory would include torch."""
    if part == Part.FAULTS:
        from p2p.benchmarks.cluster.faults import FAULTS, Round

        def play(fault: str, seed: int) -> dict[str, Any]:
            with closing(network.Disk(root / "round")) as disk:
                damage = Round(disk, boxes).play(fault, seed)
            return play(fault, seed) if damage.missed else asdict(damage)

        return {f"{fault} {seed}": partial(play, fault, seed) for seed in range(seeds) for fault in FAULTS}
    if part == Part.SESSION:
        from p2p.benchmarks.cluster.sessions import interrupted_trial, session

        return {"session": partial(session, boxes), "interrupted trial": partial(interrupted_trial, boxes)}
    from p2p.benchmarks.cluster.timing import dispatch, queue

    if part == Part.DISPATCH:
        return {"dispatch": partial(dispatch, root, boxes)}
    return {f"queue {jobs}": partial(queue, root, boxes, jobs)}


if __name__ == "__main__":
    typer.run(main)
