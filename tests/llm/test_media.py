"""Images and video on the wire, and the providers' size limits."""

import base64
import os
from pathlib import Path

import pytest
from pydantic.alias_generators import to_camel

from p2p.llm.content import Image, Video
from p2p.llm.errors import ModelError
from tests.llm.conftest import GOOD, ask, gemini_only, openai_only
from tests.model_servers import call


def camel(fields):
    """Gemini's JSON takes both spellings of a field, and the SDK mixes them."""
    return {to_camel(name): value for name, value in fields.items()}


@gemini_only
def test_gemini_gets_video_with_its_frame_rate_and_offsets(connect, ledger, clip):
    server, client = connect([GOOD])
    assert client.takes_video
    ask(client, prompt=["Watch.", Video(clip, fps=12, start=0.5, end=1.25)])
    _, video = server.requests[0]["contents"][0]["parts"]
    assert camel(video["videoMetadata"]) == {"fps": 12, "startOffset": "0.500s", "endOffset": "1.250s"}
    assert camel(video["inlineData"])["mimeType"] == "video/mp4"
    assert base64.urlsafe_b64decode(video["inlineData"]["data"]) == clip.read_bytes()
    assert ledger.calls[0].prompt == f"Be fair.\n\nWatch.\n\n[video: {clip}, 12 fps, from 0.5 s, to 1.25 s]"


@gemini_only
def test_video_from_a_tool_follows_the_function_response(connect, clip):
    def replay(start: float):
        """Show a stretch slowly."""
        return Video(clip, fps=60, start=start)

    server, client = connect([call("replay", start=1), GOOD])
    ask(client, tools=[replay], max_tool_calls=2)
    *_, result, media = server.requests[1]["contents"]
    assert result["parts"][0]["functionResponse"]["name"] == "replay"
    assert camel(media["parts"][-1]["videoMetadata"]) == {"fps": 24, "startOffset": "1.000s"}


@openai_only
def test_openai_gets_frames_in_order_between_their_captions(connect, image):
    server, client = connect([GOOD])
    ask(client, prompt=["0 s", image, "1 s", image])
    parts = server.requests[0]["messages"][1]["content"]
    assert [part["type"] for part in parts] == ["text", "image_url", "text", "image_url"]
    assert parts[1]["image_url"]["url"].startswith("data:image/jpeg;base64,")


@openai_only
def test_video_for_a_provider_without_video_is_a_programming_error(connect, clip):
    server, client = connect([GOOD])
    assert not client.takes_video
    with pytest.raises(TypeError, match="takes no video"):
        ask(client, prompt=[Video(clip, fps=8)])
    assert not server.requests


@pytest.mark.parametrize("unit", ["MB", "images"])
def test_a_request_over_a_limit_is_not_sent(connect, image, unit):
    server, client = connect([GOOD])
    if unit == "MB":
        os.truncate(image.path, 16_000_000 if client.takes_video else 40_000_000)  # over only as base64
    with pytest.raises(ModelError, match=unit) as raised:
        ask(client, prompt=[image] * (1 if unit == "MB" else (3001 if client.takes_video else 501)))
    assert raised.value.kind == "too_large"
    assert not server.requests


@pytest.mark.parametrize(
    "build",
    [
        lambda: Image(Path("a.gif")),
        lambda: Video(Path("a.avi"), fps=8),
        lambda: Video(Path("a.mp4"), fps=0),
        lambda: Video(Path("a.mp4"), fps=8, start=-1),
        lambda: Video(Path("a.mp4"), fps=8, start=2, end=1),
    ],
)
def test_media_that_no_provider_takes_are_refused_at_once(build):
    with pytest.raises(ValueError):
        build()
