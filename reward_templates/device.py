"""Runs a reward on a simulator's device with no copy from the host, and no wait for the device.

Rewards are written as for the CPU: they build small constants at every step, and index by lists.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

MOST_CONSTANTS = 4096
"""A curriculum makes new ones as it goes."""
_ON_DEVICE = ContextVar("on_device", default=False)


def possibly(mask: Tensor) -> bool:
    """`mask.any()`, to skip work that would change nothing. On a device, asking costs more than the work."""
    return _ON_DEVICE.get() or bool(mask.any())


def on_device() -> bool:
    return _ON_DEVICE.get()


@contextmanager
def branchless() -> Iterator[None]:
    """Terms, stages and memory take the same path whatever the values, as a device or a trace needs."""
    token = _ON_DEVICE.set(True)
    try:
        yield
    finally:
        _ON_DEVICE.reset(token)


class DeviceConstants(TorchFunctionMode):
    """Copies each constant to the device once."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device, self._suspended = device, False
        self._copies: dict[object, tuple[Tensor, object]] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        with branchless(), self:
            yield

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Inside `active`, for code that is not the reward's."""
        before, self._suspended = self._suspended, True
        try:
            yield
        finally:
            self._suspended = before

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._suspended:
            return func(*args, **kwargs)
        if func in (torch.tensor, torch.as_tensor) and args and _is_literal(args[0]):
            return self._constant(args[0], kwargs.get("dtype")).clone()
        if func is Tensor.new_tensor and len(args) > 1 and _is_literal(args[1]):
            return self._constant(args[1], kwargs.get("dtype", args[0].dtype)).clone()
        if func in (Tensor.__getitem__, Tensor.__setitem__):
            axes = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = (self._constant(i) if isinstance(i, list) and i and _is_literal(i) else i for i in axes)
            args = (args[0], tuple(index), *args[2:])
        with self._device:
            return func(*self._moved(args), **{name: self._moved(value) for name, value in kwargs.items()})

    def _moved(self, value: Any) -> Any:
        """A tensor that the file made as it was loaded is on the host."""
        if isinstance(value, Tensor) and value.device.type != self._device.type:
            return self._copy((id(value), value._version), value, None)
        return type(value)(map(self._moved, value)) if type(value) in (list, tuple) else value

    def _constant(self, values: Any, dtype: torch.dtype | None = None) -> Tensor:
        return self._copy((repr(values), dtype), values, dtype)

    def _copy(self, key: object, values: Any, dtype: torch.dtype | None) -> Tensor:
        if key not in self._copies:
            if len(self._copies) >= MOST_CONSTANTS:
                self._copies.clear()
            # The original is kept, so that no other takes its id.
            self._copies[key] = torch.as_tensor(values, dtype=dtype, device=self._device), values
        return self._copies[key][0]


def _is_literal(values: Any) -> bool:
    return all(map(_is_literal, values)) if isinstance(values, list | tuple) else isinstance(values, Real)
