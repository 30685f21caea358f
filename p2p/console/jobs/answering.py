"""The worker's end of a `Line`: a job that stays, and answers its controller one message at a time."""

import os
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from safetensors.numpy import load

from p2p.scheduler.sandbox.context import JobContext

QUESTIONS, ANSWERS = "questions.fifo", "answers.fifo"
BEAT_SECONDS = 0.5


def answer(
    job: JobContext, prepare: Callable[[], Callable[[dict[str, np.ndarray]], bytes]]
) -> dict[str, Any]:
    """Until the controller hangs up. `prepare` runs once both pipes are open, so it cannot replace them."""
    questions = Connection(os.open(job.folder / QUESTIONS, os.O_RDONLY), writable=False)
    answers = Connection(os.open(job.folder / ANSWERS, os.O_WRONLY), readable=False)
    answers.send_bytes(b"")
    respond = prepare()
    while True:
        job.beat()
        if questions.poll(BEAT_SECONDS):
            try:
                question = questions.recv_bytes()
            except EOFError:
                return {}
            answers.send_bytes(respond(load(question)))
