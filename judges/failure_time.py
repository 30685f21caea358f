"""Finds when a missed criterion went wrong, for any measure, by measuring parts of its window."""

from collections.abc import Callable
from functools import cache

import numpy as np

STRIDES = 12
PROGRESS = 0.1
"""A measure that closes this share of its gap to the bound is building up, as a count or a distance does."""


def failure_frame(
    measure: Callable[[int, int], float | None], last: int, value: float, bound: float, is_rate: bool
) -> int | None:
    """The frame of the window at which it went wrong, or None if the bound was only never reached.

    Args:
        measure: The value from one frame of the window to another, or None if there is none.
        last: The window's last frame.
        value: The whole window's, which misses `bound`.
        is_rate: Whether it is a rate or a share, whose 0 is wrong throughout. A count's 0 has no moment.
    """

    @cache
    def margin(end: int, start: int = 0) -> float:
        """Positive on the right side of the bound, and NaN with no value."""
        part = measure(start, end) if end > start else None
        return np.nan if part is None else (part - bound) * np.sign(bound - value)

    ends = _spread(1, last)
    if not (good := [end for end in ends[:-1] if margin(end) >= 0]):
        early = next((margin(end) for end in ends[:2] if margin(end) < 0), np.nan)
        nothing_happened = value == 0 and not is_rate
        return 0 if abs(value - bound) > (1 - PROGRESS) * -early and not nothing_happened else None
    before, crossing = good[-1], ends[ends.index(good[-1]) + 1]
    while crossing - before > 1:
        middle = (before + crossing) // 2
        before, crossing = (middle, crossing) if margin(middle) >= 0 else (before, middle)

    # A mean crosses its bound long after the fall or the stall, which is where its surplus peaks.
    def surplus(end: int) -> tuple[float, int]:
        return (margin(end) * end if margin(end) >= 0 else -1.0), end

    peak, stride = max([*good, before], key=surplus), last // STRIDES
    if peak < before:
        peak = max(_spread(max(peak - stride, 1), min(peak + stride, before)), key=surplus)
    middle = (peak + crossing) // 2
    return peak + 1 if margin(middle, peak) < 0 and margin(crossing, middle) < 0 else crossing


def _spread(first: int, last: int) -> list[int]:
    return np.unique(np.linspace(first, last, STRIDES + 1).round().astype(int)).tolist()
