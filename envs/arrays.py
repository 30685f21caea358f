"""Lets one piece of code run on NumPy's arrays, and on torch's tensors on any device.

It imports no torch, which jobs that only evaluate do without.
"""

import copy
import sys
from typing import Any, TypeVar

import numpy as np

Array = Any
"""An array or a tensor. Code for both keeps to what they share, and never branches on their values."""
HOST = np.zeros(0)
"""Stands for the host, where an array is wanted to say which kind to use."""
Holder = TypeVar("Holder")


def namespace(array: Array) -> Any:
    """`numpy` or `torch`, which code for both calls `xp`."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def beside(like: Array, values: Any) -> Array:
    """`values` where `like` is. This is a copy to its device, so do it once and not at every step."""
    values = np.asarray(values)
    if isinstance(like, np.ndarray):
        return values
    floats = values.dtype.kind == "f"
    return namespace(like).tensor(values.astype(np.float32) if floats else values, device=like.device)


def moved(holder: Holder, like: Array) -> Holder:
    """A copy of an object whose arrays are `beside` that one. Single numbers stay on the host."""
    twin = copy.copy(holder)
    arrays = {name: v for name, v in vars(holder).items() if isinstance(v, np.ndarray)}
    vars(twin).update({name: beside(like, v) if v.ndim else v.item() for name, v in arrays.items()})
    return twin


def copy_of(array: Array) -> Array:
    return array.copy() if isinstance(array, np.ndarray) else array.clone()


def float32_copy(array: Array) -> Array:
    """In row order, on which a reward may rely for `view`."""
    if isinstance(array, np.ndarray):
        return array.astype(np.float32, order="C")
    torch = namespace(array)
    return array.to(torch.float32, copy=True, memory_format=torch.contiguous_format)


def on_host(array: Array) -> np.ndarray:
    """A copy. For a tensor on a GPU, it waits for all the work that is queued there."""
    return array.copy() if isinstance(array, np.ndarray) else array.cpu().numpy().copy()


def cross(a: Array, b: Array) -> Array:
    """Along the last axis. NumPy's own takes three times as long on a batch of a few hundred."""
    ax, ay, az, bx, by, bz = (vector[..., axis] for vector in (a, b) for axis in range(3))
    return namespace(a).stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], axis=-1)
