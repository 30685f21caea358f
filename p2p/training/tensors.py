"""Flat dicts of arrays with `section/name` keys, which is the shape of a safetensors file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from p2p.envs.arrays import on_host


def nest(**sections: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Values may be arrays, numbers or tensors. They are copied."""
    return {
        f"{prefix}/{name}": on_host(value) if hasattr(value, "cpu") else np.array(value, order="C")
        for prefix, values in sections.items()
        for name, value in values.items()
    }


def section(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {key.removeprefix(f"{prefix}/"): a for key, a in arrays.items() if key.startswith(f"{prefix}/")}
