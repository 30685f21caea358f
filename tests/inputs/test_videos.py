import wave
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from p2p.envs.video import write_video
from p2p.errors import InputError
from p2p.inputs import references
from p2p.inputs.references import MAX_VIDEO_BYTES, VIDEO_FPS, take_video
from p2p.llm.content import LIMITS, MEGABYTE

CODECS = {".mp4": "libx264", ".mov": "libx264", ".ts": "libx264", ".webm": "libvpx", ".avi": "mpeg4"}


def fade(count, width=64, height=48):
    """The left half goes from black to white. The right half stays black."""
    frames = np.zeros((count, height, width, 3), np.uint8)
    frames[:, :, : width // 2] = np.linspace(0, 255, count)[:, None, None, None]
    return frames


def film(path, frames, fps=30, rotation=0, aspect=1, sound_seconds=0, **options):
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(CODECS[path.suffix], fps)
        stream.height, stream.width = frames[0].shape[:2]
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        if stream.width % 2 and stream.name == "libx264":
            stream.pix_fmt = "yuv444p"
        if rotation:
            stream.set_display_rotation(rotation)
        if sound_seconds:
            sound = container.add_stream("libopus", 48000, layout="mono")
            silence = av.AudioFrame.from_ndarray(
                np.zeros((1, 48000 * sound_seconds), np.int16), layout="mono"
            )
            silence.rate, silence.pts = 48000, 0
            container.mux(sound.encode(silence) + sound.encode())
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())
    return path


def gif(path, frames, milliseconds):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, duration=milliseconds)
    return path


def shown(file):
    """The frames that a model would be shown, in grey."""
    reference = take_video(file, file.parent)
    with av.open(file.with_name(reference.file)) as container:
        [stream] = container.streams
        assert (stream.name, stream.pix_fmt, stream.average_rate) == ("h264", "yuv420p", VIDEO_FPS)
        return np.array([frame.to_ndarray(format="rgb24")[..., 1] for frame in container.decode(stream)])


@pytest.mark.parametrize("suffix", [".mp4", ".webm", ".avi", ".ts", ".gif"])
def test_any_container_keeps_its_timing_and_shape_at_an_odd_size(tmp_path, suffix):
    file, frames = tmp_path / f"clip: 100%{suffix}", fade(25, 65, 33)
    frames = shown(gif(file, frames, 40) if suffix == ".gif" else film(file, frames, 25))

    assert frames.shape == (12, 244, 480)
    np.testing.assert_allclose(frames[:, 100, 100], np.arange(12) * 25 // 12 * 255 / 24, atol=8)


def test_a_pause_in_a_gif_holds_the_picture_that_it_paused_on(tmp_path):
    frames = shown(gif(tmp_path / "clip.gif", fade(3), [1000, 250, 500]))

    np.testing.assert_allclose(frames[:, 100, 100], [0] * 12 + [127] * 3 + [255] * 6, atol=6)


@pytest.mark.parametrize(("rotation", "bright_row"), [(-90, 100), (90, 380)])
def test_a_phones_portrait_video_is_turned_upright(tmp_path, rotation, bright_row):
    last = shown(film(tmp_path / "clip.mov", fade(4), 12, rotation=rotation))[-1]

    assert last.shape == (480, 360)
    assert last[bright_row].min() > 240 and last[480 - bright_row].max() < 15


def test_wide_pixels_are_made_square(tmp_path):
    assert shown(film(tmp_path / "clip.mp4", fade(4, 48, 48), 12, aspect=2)).shape == (4, 240, 480)


def test_sound_that_outlasts_the_picture_is_dropped(tmp_path):
    assert len(shown(film(tmp_path / "clip.webm", fade(6), 12, sound_seconds=3))) == 6


def test_the_sheets_show_the_whole_motion_in_order(tmp_path):
    reference = take_video(film(tmp_path / "clip.mp4", fade(36), 12), tmp_path)
    sheets = [np.asarray(Image.open(tmp_path / name).convert("L")) for name in reference.sheets]
    brightness = np.concatenate([sheet[135::274, 90::364].ravel() for sheet in sheets])

    np.testing.assert_allclose(brightness, np.linspace(0, 255, 24), atol=8)


def test_a_video_that_compresses_badly_is_shrunk_to_fit_every_provider(tmp_path, monkeypatch):
    budget = references.MAX_KEPT_VIDEO_BYTES
    assert budget * 4 / 3 < min(limits.megabytes for limits in LIMITS.values()) * MEGABYTE / 4
    monkeypatch.setattr(references, "MAX_KEPT_VIDEO_BYTES", budget // 60)  # half a second stands for 30
    static = np.random.default_rng(0).integers(0, 256, (6, 270, 480, 3), np.uint8)

    assert len(shown(film(tmp_path / "clip.mp4", static, 12))) == 6
    assert (tmp_path / "reference.mp4").stat().st_size <= budget // 60


def refused(file, message):
    with pytest.raises(InputError, match=f"{file.name} .*{message}"):
        take_video(file, file.parent)
    assert not list(file.parent.glob("reference*"))


@pytest.mark.parametrize(
    ("name", "options"),
    [("clip.mp4", {}), ("clip.mp4", {"movflags": "+faststart"}), ("clip.webm", {}), ("clip.avi", {})],
    ids=["MP4", "MP4 with its index first", "WebM", "AVI"],
)
def test_half_a_download_is_refused(tmp_path, name, options):
    static = np.random.default_rng(0).integers(0, 256, (60, 48, 64, 3), np.uint8)
    file = film(tmp_path / name, static, **options)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])

    refused(file, "Give a whole")


def test_a_corrupt_video_is_refused(tmp_path):
    file = film(tmp_path / "clip.mp4", fade(30))
    content = file.read_bytes()
    start, end = content.index(b"mdat") + 4, content.rindex(b"moov") - 4
    file.write_bytes(content[:start] + b"\xff" * (end - start) + content[end:])

    refused(file, "cannot be read.*Give a whole")


def test_an_unknown_codec_is_refused(tmp_path):
    file = film(tmp_path / "clip.webm", fade(4))
    file.write_bytes(file.read_bytes().replace(b"V_VP8", b"V_XYZ"))

    refused(file, "codec.*H.264")


def test_a_title_in_another_encoding_does_no_harm(tmp_path):
    file = film(tmp_path / "clip.avi", fade(4), 12)
    file.write_bytes(file.read_bytes().replace(b"Lavf", "Café".encode("latin-1")))

    assert len(shown(file)) == 4


def test_sound_alone_is_refused(tmp_path):
    refused(film(tmp_path / "song.webm", fade(1), sound_seconds=1), "no moving pictures")
    with wave.open(str(tmp_path / "song.wav"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    refused(tmp_path / "song.wav", "MP4, MOV or WebM")
    with av.open(tmp_path / "song.wav") as source, av.open(tmp_path / "song.mp4", "w") as container:
        stream = container.add_stream("aac", 8000, layout="mono")
        for frame in [*source.decode(), None]:
            container.mux(stream.encode(frame))
    refused(tmp_path / "song.mp4", "no picture")


def test_a_still_is_sent_to_the_image_option(tmp_path):
    refused(gif(tmp_path / "still.gif", fade(1), 2000), "--image")


@pytest.mark.parametrize("options", [{}, {"live": "1"}], ids=["stated length", "no stated length"])
def test_a_long_video_is_refused(tmp_path, options):
    refused(film(tmp_path / "clip.webm", fade(33), 1, **options), "over 30 s long. Cut it")


def test_an_oversized_video_is_refused(tmp_path):
    refused(gif(tmp_path / "wide.gif", [np.zeros((2200, 4100), bool)], 100), "larger than 4K")
    with (tmp_path / "heavy.mp4").open("wb") as file:
        file.truncate(MAX_VIDEO_BYTES + 1)
    refused(tmp_path / "heavy.mp4", "limit of 200 MB")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n"),
        ("list.mp4", "ffconcat version 1.0\nfile other.ts\n"),
    ],
    ids=["HLS", "concat"],
)
def test_a_playlist_does_not_bring_in_the_file_that_it_names(tmp_path, name, text):
    film(tmp_path / "other.ts", fade(30))
    (tmp_path / name).write_text(text)
    with av.open(tmp_path / name) as unguarded:
        assert len(list(unguarded.decode(video=0))) == 30

    refused(tmp_path / name, "MP4, MOV or WebM")


@pytest.mark.parametrize("pixels", [3, 0, -2])
def test_the_travel_of_a_camera_is_measured_on_the_floor(tmp_path, pixels):
    floor = np.random.default_rng(0).integers(0, 255, (18, 24, 3), np.uint8).repeat(10, 0).repeat(10, 1)
    frames = np.array([np.roll(floor, pixels * frame, 1) for frame in range(VIDEO_FPS + 1)])
    frames[:, 40:160, 110:130] = 0  # the performer
    write_video(tmp_path / "pan.mp4", map(Image.fromarray, frames), Fraction(VIDEO_FPS))
    slide = take_video(tmp_path / "pan.mp4", tmp_path).floor_slide
    assert slide[-1] == pytest.approx(pixels * VIDEO_FPS / 240, abs=0.01)
