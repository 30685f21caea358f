import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from p2p.errors import InputError
from p2p.inputs.references import IMAGE_SIDE, MAX_IMAGE_BYTES, take_image
from p2p.llm.content import LIMITS, MEGABYTE


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def noise(side):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8))


@pytest.fixture
def take(tmp_path):
    """The pixels that a model would be shown."""

    def take(content):
        (tmp_path / "given.png").write_bytes(content)
        reference = take_image(tmp_path / "given.png", tmp_path)
        with Image.open(tmp_path / reference.file) as image:
            assert (reference.kind, image.format, image.mode) == ("image", "JPEG", "RGB")
            assert not image.getexif()
            return np.asarray(image)

    return take


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_sketch_on_a_transparent_ground_lands_on_white(take, mode):
    sketch = Image.new("RGBA", (64, 48))
    sketch.paste("black", (0, 0, 32, 48))
    pixels = take(encoded(sketch.convert(mode)))

    assert pixels[:, :24].max() < 10 and pixels[:, 40:].min() > 245


def test_a_photo_is_turned_upright_as_its_exif_says(take):
    photo, exif = Image.new("RGB", (64, 32)), Image.Exif()
    photo.paste("white", (0, 0, 32, 32))
    exif[ExifTags.Base.Orientation] = 6  # a quarter turn clockwise, which brings the left to the top
    pixels = take(encoded(photo, "JPEG", exif=exif))

    assert pixels.shape == (64, 32, 3)
    assert pixels[:24].min() > 245 and pixels[40:].max() < 10


@pytest.mark.parametrize(
    ("mode", "value", "format"),
    [
        ("L", 100, "PNG"),
        ("I;16", 100 * 257, "PNG"),
        ("I;16B", 100 * 257, "TIFF"),
        ("CMYK", (0, 0, 0, 155), "JPEG"),
        ("RGB", (100, 100, 100), "WEBP"),
    ],
)
def test_grey_stays_the_same_grey_in_any_mode(take, mode, value, format):
    np.testing.assert_allclose(take(encoded(Image.new(mode, (33, 17), value), format)), 100, atol=3)


def test_the_least_compressible_image_stays_far_below_every_providers_limit(take, tmp_path):
    assert take(encoded(noise(IMAGE_SIDE + 20), "BMP")).shape == (IMAGE_SIDE, IMAGE_SIDE, 3)
    sent = (tmp_path / "reference.jpg").stat().st_size * 4 / 3
    assert sent < min(limits.megabytes for limits in LIMITS.values()) * MEGABYTE / 8


@pytest.mark.parametrize(
    ("make", "message"),
    [
        pytest.param(lambda: b"<html>Not found</html>", "cannot be read .*PNG, JPEG", id="not an image"),
        pytest.param(lambda: encoded(noise(64))[:5000], "truncated.*Give a whole", id="truncated PNG"),
        pytest.param(lambda: encoded(noise(64), "JPEG")[:1500], "truncated.*whole", id="truncated JPEG"),
        pytest.param(lambda: encoded(noise(64))[:50] + bytes(20000), "cannot be read", id="corrupt"),
        pytest.param(lambda: bytes(MAX_IMAGE_BYTES + 1), "limit of 20 MB", id="too many bytes"),
        # Only the header is there, so these are refused before any decoding.
        pytest.param(lambda: encoded(Image.new("1", (8000, 7000)))[:99], "50 megapixels", id="56 Mpx"),
        pytest.param(lambda: encoded(Image.new("1", (14000, 13000)))[:99], "50 megapixels", id="182 Mpx"),
    ],
)
def test_a_bad_image_is_refused_with_its_cause_and_the_fix(take, tmp_path, make, message):
    with pytest.raises(InputError, match=f"given.png .*{message}"):
        take(make())

    assert not (tmp_path / "reference.jpg").exists()


def test_a_folder_is_no_image(tmp_path):
    with pytest.raises(InputError, match="a folder"):
        take_image(tmp_path, tmp_path)
