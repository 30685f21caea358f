"""Reference images and videos: checked, then shrunk to what every provider accepts."""

import warnings
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

from p2p.envs.video import stamp, tile, write_video
from p2p.errors import InputError
from p2p.inputs.files import existing
from p2p.store.request import Reference

MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS = 20_000_000, 50_000_000
MAX_VIDEO_BYTES, MAX_VIDEO_PIXELS, MAX_VIDEO_SECONDS = 200_000_000, 4096 * 2160, 30.0
IMAGE_SIDE, VIDEO_SIDE, STILL_SIDE = 1280, 480, 360
VIDEO_FPS, STILLS, STILLS_PER_SHEET = 12, 24, 12
IMAGE_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")
# Playlist formats would make the decoder open other files or addresses.
CONTAINERS = "mov,mp4,matroska,webm,avi,gif,mpegts,mpeg,ogg"


def take_image(path: str | Path, folder: Path) -> Reference:
    file = existing(path, "image", MAX_IMAGE_BYTES)
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=IMAGE_FORMATS) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            upright = ImageOps.exif_transpose(image).convert("RGBA")
    except Image.DecompressionBombError:
        raise InputError(
            f"The image {file} is over {MAX_IMAGE_PIXELS // 10**6} megapixels. Scale it down."
        ) from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(
            f"The image {file} cannot be read ({error}). Give a whole PNG, JPEG or WebP file."
        ) from error
    upright.thumbnail((IMAGE_SIDE, IMAGE_SIDE))
    # A sketch on a transparent ground would turn black.
    on_white = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    on_white.convert("RGB").save(folder / "reference.jpg", quality=90)
    return Reference(kind="image", file="reference.jpg")


def take_video(path: str | Path, folder: Path) -> Reference:
    file = existing(path, "video", MAX_VIDEO_BYTES)
    try:
        pictures = list(_pictures(file))
    except (av.FFmpegError, OSError) as error:
        raise InputError(
            f"The video {file} cannot be read ({error.strerror}). Give a whole MP4, MOV or WebM file."
        ) from error
    if len(pictures) < 2:
        raise InputError(f"The video {file} has no moving pictures. For a still, use --image.")
    write_video(folder / "reference.mp4", pictures, Fraction(VIDEO_FPS))
    stills = []
    sheets: list[str] = []
    for index in np.unique(np.linspace(0, len(pictures) - 1, STILLS).round().astype(int)):
        stills.append(ImageOps.contain(pictures[index], (STILL_SIDE, STILL_SIDE)))
        stamp(stills[-1], (8, 6), f"{index / VIDEO_FPS:.2f} s")
    for first in range(0, len(stills), STILLS_PER_SHEET):
        sheets.append(f"reference-{len(sheets) + 1}.jpg")
        tile(stills[first : first + STILLS_PER_SHEET], 4).save(folder / sheets[-1], quality=88)
    return Reference(kind="video", file="reference.mp4", sheets=sheets)


def _pictures(file: Path) -> Iterator[Image.Image]:
    """Small and upright, `VIDEO_FPS` to the second."""
    too_long = InputError(
        f"The video {file} is over {MAX_VIDEO_SECONDS:g} s long. Cut it to the motion that you want."
    )
    with av.open(str(file.resolve()), options={"format_whitelist": CONTAINERS}) as container:
        if not container.streams.video:
            return
        stream, count, origin = container.streams.video[0], 0, None
        if stream.width * stream.height > MAX_VIDEO_PIXELS:
            raise InputError(f"The video {file} is larger than 4K. Scale it down.")
        if (container.duration or 0) / av.time_base > MAX_VIDEO_SECONDS + 0.5:
            raise too_long
        for index, frame in enumerate(container.decode(stream)):
            time = index / float(stream.guessed_rate or VIDEO_FPS) if frame.time is None else frame.time
            origin = time if origin is None else origin
            if time - origin > MAX_VIDEO_SECONDS + 0.5:  # the header may lie, or say nothing
                raise too_long
            if count <= (time - origin) * VIDEO_FPS:
                scale = VIDEO_SIDE / max(frame.width, frame.height)
                width, height = (max(round(side * scale / 2) * 2, 2) for side in (frame.width, frame.height))
                picture = frame.to_image(width=width, height=height).rotate(frame.rotation, expand=True)
                while count <= (time - origin) * VIDEO_FPS:
                    count += 1
                    yield picture
