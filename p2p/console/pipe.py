"""The controller's end of a line to a long-lived job: two named pipes in the job's folder."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from p2p.console.jobs.answering import ANSWERS, QUESTIONS
from p2p.scheduler.job import Job, Profile
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed, explain

POLL_SECONDS, ENDING_SECONDS = 0.05, 5.0


class Pipe:
    """The job starts at the first question, and again at the first after `close` or a failure."""

    def __init__(
        self,
        jobs: JobClient,
        entry: str,
        spec: dict[str, Any],
        profile: Profile,
        preload: tuple[str, ...] = (),
    ) -> None:
        self._jobs, self._entry, self._profile, self._preload = jobs, entry, profile, preload
        self._spec: dict[str, Any] = spec | {"env": asdict(jobs.env)}
        self._held: ExitStack | None = None

    def ask(self, question: Mapping[str, np.ndarray], size: int) -> bytes:
        """The answer may come from generated code, so it is only ever `size` plain bytes."""
        if fresh := self._held is None:
            self._start()
        try:
            if fresh:
                self._answers.recv_bytes(0)
            self._questions.send_bytes(save({k: np.ascontiguousarray(v) for k, v in question.items()}))
            reply = self._answers.recv_bytes(size)
        except (EOFError, OSError) as error:
            raise self._failure() from error
        if len(reply) != size:
            self.close()
            raise JobFailed("code", f"A worker answered with {len(reply)} bytes, not {size}.")
        return reply

    def close(self) -> None:
        if self._held is not None:
            held, self._held = self._held, None
            held.close()

    def _start(self) -> None:
        with ExitStack() as held:
            folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="p2p-")))
            their_questions, self._questions = map(held.enter_context, _pipe(folder / QUESTIONS))
            self._answers, their_answers = map(held.enter_context, _pipe(folder / ANSWERS))
            job = Job(folder, self._entry, self._spec, self._profile, 0, self._preload)
            self._job = self._jobs.submit(job)
            held.callback(self._job.wait)
            held.callback(self._job.cancel)
            self._held = held.pop_all()
        while not (self._answers.poll(POLL_SECONDS) or self._job.done()):
            pass
        # The worker now holds its own ends, so its death shows as the end of the pipes.
        their_questions.close()
        their_answers.close()

    def _failure(self) -> Exception:
        try:
            return explain(self._job.result(ENDING_SECONDS), {"reward.py": self._spec.get("reward") or ""})
        except TimeoutError:
            return JobFailed("code", "A worker's answer made no sense.")
        finally:
            self.close()


def _pipe(path: Path) -> tuple[Connection, Connection]:
    """Its reading and its writing end."""
    os.mkfifo(path, 0o600)
    reading = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    writing = os.open(path, os.O_WRONLY)
    os.set_blocking(reading, True)
    return Connection(reading, writable=False), Connection(writing, readable=False)
