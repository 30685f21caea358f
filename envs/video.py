"""Turns episodes into labelled pictures, contact sheets and browser-playable video."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from p2p.envs.robot import VELOCITY
from p2p.envs.shot import Shot, camera_path, project
from p2p.envs.simulator import Renderer
from p2p.envs.trajectory import Episode

FPS = 25
INK, POINTER = (20, 24, 32), (225, 40, 40)
LABELS = {"torso": "root", "head": "head", "hands": "hand", "feet": "foot", "poles": "pole"} | {
    role: role for role in ("tip", "target", "load")
}
SIDES = ("front", "back", "left", "right")
FONT, SMALL_FONT = ImageFont.load_default(15), ImageFont.load_default(12)


class Film:
    """One episode seen in one shot."""

    def __init__(self, renderer: Renderer, ep: Episode, shot: Shot, title: str = "") -> None:
        self._renderer, self._ep, self._shot, self._title = renderer, ep, shot, title
        self._path = camera_path(ep, shot)
        azimuth = self._path.azimuth
        self._forward = {0: "forward: away", 180: "forward: toward you"}.get(int(azimuth), "forward")
        self._rightward = np.sin(np.radians(azimuth))

    def picture(self, time: float) -> Image.Image:
        """At the stored frame nearest to `time`, which is stamped on it with the way forward."""
        frame = int(np.clip(round(time / self._ep.dt), 0, len(self._ep) - 1))
        image = Image.fromarray(self._renderer.draw(frame))
        pen, (width, height) = ImageDraw.Draw(image), image.size
        stamp(image, (8, 6), f"{frame * self._ep.dt:.2f} s")
        if self._title:
            stamp(image, (width - 8, 6), self._title, "rt")
        if self._ep.robot.freedoms:
            stamp(image, (width - 46, height - 8), self._forward, "rb")
            if abs(self._rightward) > 0.5:
                tip, back = (width - 10, width - 20) if self._rightward > 0 else (width - 40, width - 30)
                pen.line([(width - 36, height - 14), (width - 14, height - 14)], INK, 3)
                pen.polygon([(tip, height - 14), (back, height - 21), (back, height - 7)], INK)
        if "joint_angles" in self._shot.overlays:
            pen.multiline_text((8, 28), self._joint_angles(frame), INK, SMALL_FONT, spacing=1)
        if "commands" in self._shot.overlays:
            for row, command in enumerate(self._ep.robot.commands):
                stamp(image, (8, height - 28 - 20 * row), self._asked(command.name, frame), "lb")
        if self._shot.labelled:
            self._label_roles(image, frame)
        return image

    def _label_roles(self, image: Image.Image, frame: int) -> None:
        """In two columns at the picture's sides, in the order of their parts' heights."""
        robot, pen, (width, height) = self._ep.robot, ImageDraw.Draw(image), image.size
        labels = {}
        for role, text in LABELS.items():
            for name in robot.roles.get(role, ()):
                sides = [side for side in SIDES if name in robot.roles.get(f"{side}_feet", ())] * (
                    role == "feet"
                )
                labels[name] = f"{' '.join([*sides, text])}: {name}"
        places = project(self._ep.part_pos[frame, robot.index(*labels)], self._path, frame, self._shot)
        for left in (True, False):
            rows = sorted(
                (y, x, text)
                for (x, y), text in zip(places, labels.values(), strict=True)
                if (x < width / 2) == left
            )
            for row, (y, x, text) in zip(np.linspace(0, height, len(rows) + 2)[1:], rows, strict=False):
                edge, anchor = (8, "lm") if left else (width - 8, "rm")
                pen.line([(edge + pen.textlength(text, FONT) * (1 if left else -1), row), (x, y)], POINTER, 2)
                pen.circle((x, y), 4, POINTER)
                stamp(image, (edge, round(row)), text, anchor)

    def _asked(self, command: str, frame: int) -> str:
        values = self._ep.command(command)[frame]
        if command == VELOCITY and len(values) == 3:
            return "asked: {:+z.1f} forward, {:+z.1f} left, {:+z.1f} turn".format(*values)
        return f"{command}: {', '.join(f'{value:.2f}' for value in values)}"

    def _joint_angles(self, frame: int) -> str:
        return "\n".join(
            f"{joint.name} {np.degrees(value):.0f}°"
            if joint.kind == "hinge"
            else f"{joint.name} {value:.2f} m"
            for joint, value in zip(self._ep.robot.joints, self._ep.joint_pos[frame], strict=True)
        )


class Footage:
    """A person's reference, which stands beside a `Film`. An image is the same at every time."""

    def __init__(self, path: Path, size: tuple[int, int] | None = None) -> None:
        with av.open(path) as container:
            frames = [(frame.time or 0.0, frame.to_image()) for frame in container.decode(video=0)]
        self._times = np.array([time for time, _ in frames])
        self._pictures = [ImageOps.pad(picture, size or picture.size, color=INK) for _, picture in frames]

    def times_within(self, start: float, end: float, most: int) -> list[float]:
        """Of its own frames, evenly."""
        frames = np.abs(self._times - np.linspace(start, end, most)[:, None]).argmin(1)
        return self._times[np.unique(frames)].tolist()

    def picture(self, time: float) -> Image.Image:
        frame = int(np.abs(self._times - time).argmin())
        image = self._pictures[frame].copy()
        stamp(image, (image.width - 8, 6), "reference", "rt")
        if len(self._times) > 1:
            stamp(image, (8, 6), f"{self._times[frame]:.2f} s")
        return image


def seconds_of(path: Path) -> float:
    """0 for an image."""
    with av.open(path) as container:
        return max(
            float(p.pts * p.time_base) for p in container.demux(video=0) if p.pts is not None and p.time_base
        )


def stamp(image: Image.Image, place: tuple[int, int], text: str, anchor: str = "lt") -> None:
    pen = ImageDraw.Draw(image)
    left, top, right, bottom = pen.textbbox(place, text, FONT, anchor)
    pen.rectangle((left - 3, top - 3, right + 3, bottom + 3), "white")
    pen.text(place, text, INK, FONT, anchor)


def tile(pictures: Sequence[Image.Image], columns: int) -> Image.Image:
    """Left to right, then top to bottom."""
    (width, height), gap = pictures[0].size, 4
    columns = min(columns, len(pictures))
    rows = -(-len(pictures) // columns)
    sheet = Image.new("RGB", (columns * (width + gap) - gap, rows * (height + gap) - gap), INK)
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (index % columns * (width + gap), index // columns * (height + gap)))
    return sheet


def frame_rate(dt: float, slowdown: float = 1.0) -> Fraction:
    """Near `FPS`, with a whole number of steps per frame so that the motion is even."""
    steps = max(round(1 / (FPS * dt * slowdown)), 1)
    return Fraction(1 / (steps * dt * slowdown)).limit_denominator(1000)


def play(films: Sequence[Film | Footage], start: float, end: float, step: float) -> Iterator[Image.Image]:
    """The films side by side, from `start` to `end` seconds."""
    for time in np.arange(start, end + step / 2, step):
        yield tile([film.picture(float(time)) for film in films], len(films))


def write_video(path: Path, pictures: Iterable[Image.Image], fps: Fraction) -> None:
    """H.264 in 4:2:0 with its index first, which every browser can stream."""
    with av.open(path, "w", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", fps, {"preset": "superfast", "crf": "23", "threads": "1"})
        assert isinstance(stream, av.VideoStream)
        stream.pix_fmt = "yuv420p"
        for index, picture in enumerate(pictures):
            if index == 0:
                stream.width, stream.height = (side - side % 2 for side in picture.size)
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
