"""What dispatch costs a job, and what a long queue costs the controller."""

import statistics
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from p2p.benchmarks.cluster.counting import make_job
from p2p.benchmarks.cluster.hosts import wait_until
from p2p.benchmarks.cluster.network import Box
from p2p.scheduler.job import Scheduler
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.scheduler.remote.cluster.engine import ClusterScheduler

RUNS, CHECKPOINT_KB = 30, 1024


@contextmanager
def _cluster(boxes: dict[str, Box]) -> Iterator[ClusterScheduler]:
    with (
        LocalScheduler() as local,
        ClusterScheduler(local, [box.host() for box in boxes.values()]) as cluster,
    ):
        cluster.warm(())
        wait_until(lambda: len(cluster.hosts) == len(boxes))
        yield cluster


def dispatch(root: Path, boxes: dict[str, Box]) -> dict[str, float]:
    """From `submit` to `result`, less the time in the job's own function. Its checkpoint goes both ways."""

    def overheads(scheduler: Scheduler, name: str) -> dict[str, float]:
        seconds = []
        for steps in range(1, RUNS + 2):
            began = time.monotonic()
            result = scheduler.submit(make_job(root / name, steps, 0, CHECKPOINT_KB)).result().result
            assert result and result["resumed_at"] == steps - 1
            seconds.append(time.monotonic() - began - (result["ended"] - result["began"]))
        del seconds[0]  # it had no checkpoint to take along
        return {f"{name}_median_seconds": statistics.median(seconds), f"{name}_most_seconds": max(seconds)}

    began = time.monotonic()
    with _cluster(boxes) as cluster:
        figures = {"start_seconds": time.monotonic() - began} | overheads(cluster, "remote")
    with LocalScheduler() as local:
        return figures | overheads(local, "local")


def queue(root: Path, boxes: dict[str, Box], count: int) -> dict[str, float]:
    """`count` empty jobs wait behind two that hold the slots, and then run."""
    with _cluster(boxes) as cluster:
        holders = [cluster.submit(make_job(root / f"holder-{name}", 1000, pause=1)) for name in boxes]
        wait_until(lambda: all((root / f"holder-{name}" / "checkpoint").exists() for name in boxes))
        me = psutil.Process()
        before, began, cpu = me.memory_info().rss, time.monotonic(), time.process_time()
        handles = [cluster.submit(make_job(root / "jobs" / str(number), 0)) for number in range(count)]
        figures = {"submit_seconds": time.monotonic() - began}
        time.sleep(10)  # long enough for Dask to take them all in
        figures["queueing_cpu_seconds"], cpu = time.process_time() - cpu, time.process_time()
        time.sleep(5)
        figures["waiting_cpu_share"], cpu = (time.process_time() - cpu) / 5, time.process_time()
        figures |= {"idle_mb": before / 2**20, "queued_mb": me.memory_info().rss / 2**20}
        for holder in holders:
            holder.cancel()
        began = time.monotonic()
        hosts = Counter((handle.result().result or {})["host"] for handle in handles)
        return figures | {
            "drain_seconds": time.monotonic() - began,
            "drain_cpu_seconds": time.process_time() - cpu,
            "drained_mb": me.memory_info().rss / 2**20,
            "jobs_on_busier_host": max(hosts.values()),
        }
