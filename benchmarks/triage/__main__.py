"""Trains each case of a set, then runs `p2p triage --repair` on it, by the rules alone.

Run it again with the same `--out` to go on after an interruption.
"""

import os
from pathlib import Path
from typing import Annotated

import typer

import p2p
from p2p.api import controller
from p2p.benchmarks.triage.cases import CaseSet, Training
from p2p.benchmarks.triage.scores import CaseScore, score, table
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.store.request import BUILTIN

HELD_OUT = Path(__file__).with_name("held_out.toml")


def trained(training: Training, folder: Path) -> str:
    """The id of its session."""
    if not (marker := folder / "session").exists():
        options = training.model_dump(exclude={"set", "intent", "criteria"})
        marker.write_text(p2p.train(**options, ppo=training.set, cores=1).id)
    return marker.read_text()


def scored(cases: CaseSet, name: str, folder: Path) -> CaseScore:
    if not (file := folder / "score.json").exists():
        training = cases.write(name, folder)
        goal = training.model_dump(include={"intent", "criteria"})
        diagnosis = p2p.triage(trained(training, folder), repair=True, model=BUILTIN, **goal)
        file.write_text(score(name, diagnosis).model_dump_json())
    return CaseScore.model_validate_json(file.read_text())


def main(
    out: Annotated[Path, typer.Option(help="The store for its sessions.")],
    names: Annotated[list[str] | None, typer.Argument(help="Only these cases.")] = None,
    cases: Annotated[Path, typer.Option(help="A set of cases.")] = HELD_OUT,
) -> None:
    os.environ |= {"P2P_HOME": str(out.resolve()), "MUJOCO_GL": "disable"}  # nobody watches the videos
    case_set, results = CaseSet.read(cases), []
    with LocalScheduler() as scheduler:
        controller.LENT.set(scheduler)
        for name in names or [*case_set.healthy, *case_set.faults]:
            results.append(result := scored(case_set, name, out.resolve() / "cases" / name))
            print(result, flush=True)
    print(f"\n{table(case_set, results)}")


if __name__ == "__main__":
    typer.run(main)
