"""A controller for the fault benchmark to watch and to kill. It prints what happens, as JSON lines."""

import json
import signal
import sys
import threading
from pathlib import Path

from p2p.benchmarks.cluster.counting import make_job
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.scheduler.remote.cluster.terms import Journal
from p2p.scheduler.remote.host import Host

STEPS, BALLAST_KB = 60, 300


def main(folders: list[Path]) -> None:
    """It runs until its input ends. SIGUSR1 cancels every job."""
    from p2p.scheduler.remote.cluster.engine import ClusterScheduler

    def say(**fields: object) -> None:
        sys.stdout.write(json.dumps(fields) + "\n")
        sys.stdout.flush()

    def follow(folder: Path) -> None:
        job = make_job(folder, STEPS, ballast_kb=BALLAST_KB)
        outcome = cluster.submit(job, lambda metric: say(job=folder.name, **metric)).result()
        say(job=folder.name, status=outcome.status, message=outcome.message, **(outcome.result or {}))

    hosts = [Host(name, name, sys.executable, 1) for name in ("one", "two")]
    journal = Journal(lambda notice: say(notice=notice))
    with LocalScheduler() as local, ClusterScheduler(local, hosts, journal=journal) as cluster:
        signal.signal(signal.SIGUSR1, lambda *_: cluster.cancel_all())
        cluster.wait_for_hosts(60, stragglers=60)
        for folder in folders:
            threading.Thread(target=follow, args=(folder,)).start()
        sys.stdin.read()


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
