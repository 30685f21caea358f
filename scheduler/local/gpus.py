"""NVIDIA GPUs, as `nvidia-smi` reports them."""

import os
import subprocess
from dataclasses import dataclass

_QUERY = (
    "--query-gpu=index,uuid,name,memory.total,memory.free,utilization.gpu",
    "--format=csv,noheader,nounits",
)
_TIMEOUT_SECONDS = 10  # it hangs when the driver does


@dataclass(frozen=True)
class Gpu:
    """A figure is None where the driver gives none, as for memory that the GPU shares with the CPU."""

    index: int
    uuid: str
    name: str
    total_mb: int | None
    free_mb: int | None
    busy_percent: int | None


def find_gpus() -> list[Gpu]:
    """Those that CUDA_VISIBLE_DEVICES leaves to this process. None without a working driver."""
    try:
        # Its exit code says little: it fails for one lost GPU, and still lists the others.
        query = subprocess.run(
            ["nvidia-smi", *_QUERY], stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return visible(parse(query.stdout.decode(errors="replace")), os.environ.get("CUDA_VISIBLE_DEVICES"))


def parse(text: str) -> list[Gpu]:
    gpus = []
    for line in text.splitlines():
        match [cell.strip() for cell in line.split(",")]:
            case [index, uuid, *name, total, free, busy] if index.isdecimal() and uuid.startswith("GPU-"):
                figures = (int(cell) if cell.isdecimal() else None for cell in (total, free, busy))
                gpus.append(Gpu(int(index), uuid, ", ".join(name), *figures))
    return gpus


def visible(gpus: list[Gpu], setting: str | None) -> list[Gpu]:
    """CUDA's rule: entries are indices or the starts of UUIDs, and the first invalid one ends the list."""
    if setting is None:
        return gpus
    chosen = []
    for entry in map(str.strip, setting.split(",")):
        found = [gpu for gpu in gpus if entry == str(gpu.index) or (entry and gpu.uuid.startswith(entry))]
        if len(found) != 1:
            break
        chosen += found
    return list(dict.fromkeys(chosen))
