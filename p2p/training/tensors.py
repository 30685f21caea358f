"""Flat dicts of arrays with `section/name` keys, which is the shape of a safetensors file."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def nest(**sections: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Values may be arrays, numbers or CPU tensors. They are copied."""
    return {
        f"{prefix}/{name}": np.asarray(value).copy()
        for prefix, values in sections.items()
        for name, value in values.items()
    }


def section(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {key.removeprefix(f"{prefix}/"): a for key, a in arrays.items() if key.startswith(f"{prefix}/")}
