"""Reference images and videos: checked, then shrunk to what every provider accepts."""

import errno
import warnings
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from p2p.envs.video import stamp, tile, write_video
from p2p.errors import InputError
from p2p.inputs.files import existing
from p2p.store.request import SLIDE_RATE, Reference

MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS = 20_000_000, 50_000_000
MAX_VIDEO_BYTES, MAX_VIDEO_PIXELS, MAX_VIDEO_SECONDS = 200_000_000, 4096 * 2160, 30.0
# A request carries the whole conversation, with the reference beside the rollouts' own videos.
MAX_KEPT_VIDEO_BYTES = 3_000_000
IMAGE_SIDE, VIDEO_SIDE, STILL_SIDE = 1280, 480, 360
VIDEO_FPS, STILLS, STILLS_PER_SHEET = 12, 24, 12
SLIDE_WIDTH = 240
IMAGE_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")
# Playlist formats would make the decoder open other files or addresses.
CONTAINERS = "mov,mp4,matroska,webm,avi,gif,mpegts,mpeg,ogg"
# Containers round their frames' times, some to a millisecond.
TIME_SLACK = 0.002


def take_image(path: str | Path, folder: Path) -> Reference:
    file = existing(path, "image", MAX_IMAGE_BYTES)
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=IMAGE_FORMATS) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            upright = _rgba(ImageOps.exif_transpose(image))
    except Image.DecompressionBombError:
        raise InputError(
            f"The image {file} is over {MAX_IMAGE_PIXELS // 10**6} megapixels. Scale it down."
        ) from None
    except (OSError, SyntaxError, ValueError) as error:
        cause = "its format is not known" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(
            f"The image {file} cannot be read ({cause}). Give a whole PNG, JPEG or WebP file."
        ) from error
    upright.thumbnail((IMAGE_SIDE, IMAGE_SIDE))
    # A sketch on a transparent ground would turn black.
    on_white = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    on_white.convert("RGB").save(folder / "reference.jpg", quality=90)
    return Reference(kind="image", file="reference.jpg")


def _rgba(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow would clip it to white, not scale it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGBA")


def take_video(path: str | Path, folder: Path) -> Reference:
    file = existing(path, "video", MAX_VIDEO_BYTES)
    try:
        _inspect(file)
        pictures = list(_pictures(file))
    except (av.FFmpegError, OSError) as error:
        # FFmpeg refuses a container that is not on the list as an "Invalid argument".
        cause = "its format is not accepted" if error.errno == errno.EINVAL else error.strerror
        raise _unreadable(file, cause) from error
    if len(pictures) < 2 or pictures[0] is pictures[-1]:
        raise InputError(f"The video {file} has no moving pictures. For a still, use --image.")
    for factor in (1, 2, 4):
        write_video(folder / "reference.mp4", (_reduced(p, factor) for p in pictures), Fraction(VIDEO_FPS))
        if (folder / "reference.mp4").stat().st_size <= MAX_KEPT_VIDEO_BYTES:
            break
    stills = []
    sheets: list[str] = []
    for index in np.unique(np.linspace(0, len(pictures) - 1, STILLS).round().astype(int)):
        stills.append(ImageOps.contain(pictures[index], (STILL_SIDE, STILL_SIDE)))
        stamp(stills[-1], (8, 6), f"{index / VIDEO_FPS:.2f} s")
    for first in range(0, len(stills), STILLS_PER_SHEET):
        sheets.append(f"reference-{len(sheets) + 1}.jpg")
        tile(stills[first : first + STILLS_PER_SHEET], 4).save(folder / sheets[-1], quality=88)
    return Reference(kind="video", file="reference.mp4", sheets=sheets, floor_slide=_floor_slide(pictures))


def _floor_slide(pictures: list[Image.Image]) -> list[float]:
    """See `Reference`. The foot of each picture is matched with that of the next."""
    size, most = (SLIDE_WIDTH, SLIDE_WIDTH * 3 // 4), SLIDE_WIDTH // 8
    strips = np.array(
        [np.asarray(picture.convert("L").resize(size), float)[-size[1] // 4 :] for picture in pictures]
    )
    shifts = sorted(range(-most, most + 1), key=abs)
    gaps = [
        np.abs(np.roll(strips[:-1], shift, 2) - strips[1:])[..., most:-most].mean((1, 2)) for shift in shifts
    ]
    steps = np.take(shifts, np.argmin(gaps, 0))
    return (np.cumsum([0, *steps])[:: VIDEO_FPS // SLIDE_RATE] / SLIDE_WIDTH).round(2).tolist()


def _unreadable(file: Path, cause: str | None) -> InputError:
    return InputError(f"The video {file} cannot be read ({cause}). Give a whole MP4, MOV or WebM file.")


def _open(file: Path) -> av.container.InputContainer:
    return av.open(str(file.resolve()), options={"format_whitelist": CONTAINERS}, metadata_errors="ignore")


def _require_short(file: Path, seconds: float) -> None:
    if seconds > MAX_VIDEO_SECONDS + 0.5:
        raise InputError(
            f"The video {file} is over {MAX_VIDEO_SECONDS:g} s long. Cut it to the motion that you want."
        )


def _inspect(file: Path) -> None:
    """Refuse all that shows without decoding."""
    with _open(file) as container:
        if not container.streams.video:
            raise InputError(f"The video {file} has no picture. Give a file with a video track.")
        stream, stated = container.streams.video[0], (container.duration or 0) / av.time_base
        if not stream.codec_context:
            raise InputError(f"The video {file} uses a codec that is not known. Convert it to H.264.")
        if stream.width * stream.height > MAX_VIDEO_PIXELS:
            raise InputError(f"The video {file} is larger than 4K. Scale it down.")
        _require_short(file, stated)
        # A decoder gives what there is of a file that was cut short, and does not complain.
        end = 0.0
        for packet in container.demux():
            if packet.is_corrupt:
                raise _unreadable(file, "it is damaged or cut short")
            if (start := packet.dts if packet.pts is None else packet.pts) is not None and packet.time_base:
                end = max(end, float((start + (packet.duration or 0)) * packet.time_base))
        if end < 0.9 * stated - 2 / (stream.guessed_rate or VIDEO_FPS):
            raise _unreadable(file, f"it stops at {end:.1f} s of {stated:.1f} s")


def _pictures(file: Path) -> Iterator[Image.Image]:
    """What is on screen, `VIDEO_FPS` times a second: small, upright and with square pixels."""
    with _open(file) as container:
        stream, count, size = container.streams.video[0], 0, None
        for frame, until in _frames(stream):
            _require_short(file, until)  # the header may lie, or say nothing
            if size is None:
                shape = (frame.width * (stream.sample_aspect_ratio or 1), frame.height)
                size = [max(round(side * VIDEO_SIDE / max(shape) / 2) * 2, 2) for side in shape]
            if count / VIDEO_FPS + TIME_SLACK < until:
                picture = frame.to_image(width=size[0], height=size[1]).rotate(frame.rotation, expand=True)
                while count / VIDEO_FPS + TIME_SLACK < until:
                    count += 1
                    yield picture


def _frames(stream: av.VideoStream) -> Iterator[tuple[av.VideoFrame, float]]:
    """Each frame, and the seconds from the start at which it leaves the screen."""
    assert isinstance(stream.container, av.container.InputContainer)
    interval, last, origin, time = float(1 / (stream.guessed_rate or VIDEO_FPS)), None, 0.0, 0.0
    for frame in stream.container.decode(stream):
        time = time + interval if frame.time is None else frame.time
        if last is None:
            origin = time
        else:
            yield last, time - origin
        last = frame
    if last is not None:
        yield last, time - origin + (float((last.duration or 0) * (last.time_base or 0)) or interval)


def _reduced(picture: Image.Image, factor: int) -> Image.Image:
    return picture.resize((max(picture.width // factor, 2), max(picture.height // factor, 2)))
