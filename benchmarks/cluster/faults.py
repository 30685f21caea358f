"""Breaks something while six jobs run on two hosts, under the default lease, and counts the damage."""

import json
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil

from p2p.benchmarks.cluster import controller
from p2p.benchmarks.cluster.counting import taken
from p2p.benchmarks.cluster.hosts import wait_until
from p2p.benchmarks.cluster.network import Box, Disk

_ENDING_THE_SESSION = ("cancel", "controller killed", "controller disk full")
FAULTS = (
    *("job killed", "worker killed", "sshd killed", "link dropped", "host disk full", "controller frozen"),
    *_ENDING_THE_SESSION,
)
JOBS = [f"job-{number}" for number in range(6)]
_PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Damage:
    fault: str
    seed: int
    seconds_to_end: float
    """From the fault until the last of the remote processes that it concerns was gone."""
    processes_left: int
    finished_before: int
    resumed: int
    """Jobs that went on from a checkpoint."""
    lost: int
    """Jobs that never finished, or whose checkpoint lacks a step."""
    counted_twice: int
    """Jobs that finished twice, or whose checkpoint holds a step twice."""
    steps_redone: int
    """Steps that were reported, and then taken again because their checkpoint had not come home."""

    @property
    def missed(self) -> bool:
        """On a busy machine the job can end before the fault is in place, which proves nothing."""
        return not (
            self.resumed or self.steps_redone or self.lost or self.counted_twice or self.processes_left
        )


class Round:
    """Like a session, it keeps a log across controllers, and a new one runs only the unfinished jobs."""

    def __init__(self, disk: Disk, boxes: dict[str, Box]) -> None:
        self._disk, self._boxes = disk, boxes
        self._log: list[dict[str, Any]] = []

    def play(self, fault: str, seed: int) -> Damage:
        self._start()
        try:
            # By then two jobs have finished, two run and two wait.
            wait_until(lambda: len(self._finished()) >= 2, _PATIENCE_SECONDS)
            time.sleep(random.Random(f"{fault}/{seed}").uniform(0.3, 1.5))
            finished_before, seconds = len(self._finished()), 0.0
            with suppress(psutil.NoSuchProcess):  # the round has then `missed`
                seconds = self._inflict(fault)
            if fault in _ENDING_THE_SESSION:  # then a new controller goes on, as with `p2p resume`
                self._stop()
                self._start()
            wait_until(lambda: len(self._outcomes()) >= self._expected, _PATIENCE_SECONDS)
        finally:
            self._stop()
        with suppress(TimeoutError):
            wait_until(lambda: not self._remote(), 30)
        done, steps = Counter(self._finished()), {job: taken(self._disk.folder / job) for job in JOBS}
        reported = Counter((line["job"], line["step"]) for line in self._log if "step" in line)
        return Damage(
            fault,
            seed,
            round(seconds, 2),
            len(self._remote()),
            finished_before,
            resumed=sum(bool(line.get("resumed_at")) for line in self._outcomes()),
            lost=sum(not done[job] or set(steps[job]) != set(range(controller.STEPS)) for job in JOBS),
            counted_twice=sum(done[job] > 1 or len(steps[job]) != len(set(steps[job])) for job in JOBS),
            steps_redone=reported.total() - len(reported),
        )

    def _inflict(self, fault: str) -> float:
        """Returns once the processes concerned are gone and what was broken is mended."""
        running = _next_metric(self._log)
        box, job = self._boxes[running["host"]], psutil.Process(running["pid"])
        concerned = [job, *job.children(recursive=True)]
        if fault in ("worker killed", "sshd killed", "link dropped"):
            concerned = box.processes() + box.sessions()
        elif fault in ("controller killed", "controller frozen"):
            concerned = self._remote()
        disk = {"host disk full": box.disk, "controller disk full": self._disk}.get(fault)
        actions = {
            "job killed": job.kill,
            "worker killed": lambda: box.worker().kill(),
            "sshd killed": box.stop,
            "link dropped": box.disconnect,
            "cancel": lambda: self._process.send_signal(signal.SIGUSR1),
            "controller killed": self._process.kill,
            "controller frozen": lambda: self._process.send_signal(signal.SIGSTOP),
        }

        def over() -> bool:
            if disk:
                disk.fill()
            return not any(map(_alive, concerned))

        began = time.monotonic()
        (disk.fill if disk else actions[fault])()
        wait_until(over, _PATIENCE_SECONDS)
        seconds = time.monotonic() - began
        if disk:
            disk.empty()
        if fault == "sshd killed":
            box.start()
        box.connect()
        self._process.send_signal(signal.SIGCONT)
        if fault not in _ENDING_THE_SESSION:
            wait_until(lambda: self._rejoined(box.name), _PATIENCE_SECONDS)
        return seconds

    def _rejoined(self, host: str) -> bool:
        """Or it was never out, and there is nothing left to run."""
        notices = [line["notice"] for line in self._log if host in line.get("notice", "").split()]
        return f"{host} is back." in notices if notices else len(self._outcomes()) >= self._expected

    def _start(self) -> None:
        folders = [self._disk.folder / job for job in JOBS if job not in self._finished()]
        self._expected = len(self._outcomes()) + len(folders)
        command = [sys.executable, "-m", controller.__name__, *map(str, folders)]
        self._process = process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

        def listen() -> None:
            for line in process.stdout or ():
                self._log.append(json.loads(line))

        self._listener = threading.Thread(target=listen)
        self._listener.start()

    def _stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._process.wait(_PATIENCE_SECONDS)
        self._listener.join()

    def _outcomes(self) -> list[dict[str, Any]]:
        return [line for line in self._log if "status" in line]

    def _finished(self) -> list[str]:
        return [line["job"] for line in self._outcomes() if line["status"] == "done"]

    def _remote(self) -> list[psutil.Process]:
        return [process for box in self._boxes.values() for process in box.processes() + box.sessions()]


def _next_metric(log: list[dict[str, Any]]) -> dict[str, Any]:
    """That of a job which is not about to end."""
    seen, deadline = len(log), time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        for line in {line["job"]: line for line in log[seen:] if "step" in line}.values():
            if line["step"] < controller.STEPS / 2 and psutil.pid_exists(line["pid"]):
                return line
        time.sleep(0.02)
    raise TimeoutError("No job was running")


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
