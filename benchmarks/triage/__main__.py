"""Trains with hidden faults, then runs `p2p triage --repair` on each session, by the rules alone.

Run it again with the same `--out` to go on after an interruption. A fault reaches the workers through
P2P_WORKER_PLUGINS, which nothing in a session records and no part of triage reads.
"""

import os
from pathlib import Path
from typing import Annotated

import typer

from p2p.benchmarks.triage.runs import RUNS, TASKS, PlannedRun
from p2p.benchmarks.triage.scores import RunScore, score, table
from p2p.loop.driver import begin_triage, drive, versions
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.store import lock
from p2p.store.database import Store
from p2p.store.events import Resumed, Started
from p2p.store.request import BUILTIN, Request
from p2p.store.session import Session
from p2p.triage_agent.events import triage_of
from p2p.triage_agent.records import TriageLimits, TriageRequest
from p2p.triage_agent.report import Diagnosis, report


def trained(store: Store, scheduler: LocalScheduler, planned: PlannedRun) -> Session:
    task, marker = TASKS[planned.task], store.home / "runs" / planned.name
    os.environ["P2P_WORKER_PLUGINS"] = planned.plugins
    session = Session(store, marker.read_text() if marker.exists() else store.new_id())
    with lock.hold(session.folder):
        if not marker.exists():
            known = {"env": task.env, "env_kwargs": task.env_kwargs, "ppo": task.ppo, "reward": task.reward}
            request = Request(
                kind="train", seed=planned.seed, steps=planned.steps or task.steps, cores=1, **known
            )
            session.emit(Started(request=request, versions=versions()))
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.write_text(session.id)
        if session.history.status not in ("trained", "failed") and not triage_of(session.history).cases:
            session.emit(Resumed(budget=session.history.request.budget, versions=versions()))
            drive(session, scheduler)
    return session


def triaged(
    session: Session, scheduler: LocalScheduler, planned: PlannedRun, repair: bool = True
) -> Diagnosis:
    case = triage_of(session.history).last
    if not (case and case.conclusion):
        asked = TriageRequest(
            repair=repair,
            criteria=TASKS[planned.task].criteria,
            model=BUILTIN,
            vision_model=None,
            max_cost=None,
        )
        with lock.hold(session.folder):
            begin_triage(session, asked, TriageLimits())
            drive(session, scheduler)
    return report(session.id, triage_of(session.history).cases[-1])


def main(
    out: Annotated[Path, typer.Option(help="The store for its sessions.")],
    only: Annotated[str, typer.Option(help="Only the runs whose name holds this.")] = "",
    train_only: Annotated[bool, typer.Option(help="Stop before triage, to keep the trainings.")] = False,
) -> None:
    os.environ["MUJOCO_GL"] = "disable"  # nobody watches the videos
    results: list[RunScore] = []
    with Store(out.resolve()) as store, LocalScheduler() as scheduler:
        for planned in (planned for planned in RUNS if only in planned.name):
            session = trained(store, scheduler, planned)
            if train_only:
                print(f"{planned.name}: {session.history.status}", flush=True)
                continue
            results.append(result := score(planned, triaged(session, scheduler, planned)))
            found = ", ".join(f"{c} in {n}" for c, n in zip(result.confirmed, result.probes, strict=True))
            print(
                f"{planned.name}: first {result.first}; {result.decision} {found}; {result.recovery}",
                flush=True,
            )
    if results:
        (out / "results.jsonl").write_text("".join(result.model_dump_json() + "\n" for result in results))
        print(f"\n{table(results)}")


if __name__ == "__main__":
    typer.run(main)
