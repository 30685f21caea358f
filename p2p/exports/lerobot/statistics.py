"""The statistics by which LeRobot normalises each feature."""

import warnings
from pathlib import Path

import av
import numpy as np

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
SAMPLED_PICTURES, PIXEL_STRIDE = 12, 8

Statistics = dict[str, list]


def of_rows(rows: np.ndarray) -> Statistics:
    """Of each column. Rewards that are not known are left out."""
    rows = rows.reshape(len(rows), -1).astype(float)
    with warnings.catch_warnings(action="ignore"):  # for a column with nothing known
        found = {"min": np.nanmin(rows, 0), "max": np.nanmax(rows, 0)}
        found |= {"mean": np.nanmean(rows, 0), "std": np.nanstd(rows, 0)}
        found |= dict(zip(QUANTILES, np.nanquantile(rows, list(QUANTILES.values()), 0), strict=True))
    return {name: np.nan_to_num(values).tolist() for name, values in found.items()} | {"count": [len(rows)]}


def of_pictures(pictures: np.ndarray) -> Statistics:
    """Of each colour from 0 to 1, in the shape (3, 1, 1)."""
    found = of_rows(pictures.reshape(-1, 3) / 255)
    return {name: [[[value]] for value in values] for name, values in found.items()} | {
        "count": [len(pictures)]
    }


def sample_pictures(video: Path) -> np.ndarray:
    """A few small ones, spread over the video."""
    with av.open(video, format="mp4") as container:
        stream = container.streams.video[0]
        stream.codec_context.skip_frame = "NONKEY"
        stride = slice(None, None, PIXEL_STRIDE)
        small = [
            frame.to_ndarray(format="rgb24")[stride, stride].copy() for frame in container.decode(stream)
        ]
    return np.array(small[:: max(len(small) // SAMPLED_PICTURES, 1)])
