"""Tries the GPU from inside a job's confinement."""

from typing import Any

import torch

from p2p.scheduler.sandbox.context import JobContext


def probe(job: JobContext) -> dict[str, Any]:
    torch.ones(2, device="cuda").sum().item()
    return {"name": torch.cuda.get_device_name()}
