"""A ledger in memory, and a client that can only reach a scripted loopback server."""

from contextlib import ExitStack

import av
import numpy as np
import PIL.Image
import pytest
from pydantic import BaseModel, Field

from p2p.llm.client import ModelClient
from p2p.llm.content import Image
from p2p.llm.settings import ProviderSettings
from p2p.scheduler.remote import dask_servers
from p2p.store.calls import ModelCall
from tests.model_servers import GeminiServer, OpenAIServer, answer


class Verdict(BaseModel):
    score: float = Field(ge=0, le=1)
    reason: str = ""


GOOD = answer({"score": 0.5})


class MemoryLedger:
    def __init__(self):
        self.calls: list[ModelCall] = []

    def find(self, key, index):
        return next((call for call in self.calls if (call.key, call.index) == (key, index)), None)

    def record(self, call):
        assert self.find(call.key, call.index) is None
        self.calls.append(call)

    def spent(self):
        return sum(call.cost_usd or 0 for call in self.calls)


def ask(client, **changes):
    question = {"key": "k", "purpose": "judge", "instructions": "Be fair.", "prompt": ["A flip?"]}
    return client.ask(**question | {"output": Verdict} | changes)


@pytest.fixture(scope="session")
def one_certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "authority.pem"
    path.write_text("".join(dask_servers.make_credentials()))
    return path


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, one_certificate):
    for name in [*ProviderSettings.model_fields, "ssl_cert_dir"]:
        monkeypatch.delenv(name.upper(), raising=False)
    # The servers speak plain HTTP, and the SDKs would spend most of each test loading the usual certificates.
    monkeypatch.setenv("SSL_CERT_FILE", str(one_certificate))


@pytest.fixture(params=[OpenAIServer, GeminiServer], ids=["openai", "gemini"])
def server_type(request):
    return request.param


openai_only = pytest.mark.parametrize("server_type", [OpenAIServer], ids=["openai"])
gemini_only = pytest.mark.parametrize("server_type", [GeminiServer], ids=["gemini"])


@pytest.fixture
def ledger():
    return MemoryLedger()


@pytest.fixture
def connect(server_type, ledger, monkeypatch):
    """Start a server on a script; return it and a client of it."""
    with ExitStack() as stack:

        def start(script, name=None, usage=True, env=None, **options):
            server = stack.enter_context(server_type(script, usage=usage))
            for variable, value in (server.env | (env or {})).items():
                monkeypatch.setenv(variable, value)
            model = server.model if name is None else f"{server.model.partition(':')[0]}:{name}"
            return server, ModelClient(model, ledger, **options)

        yield start


@pytest.fixture
def image(tmp_path):
    PIL.Image.new("RGB", (1, 1)).save(tmp_path / "frame.jpg")
    return Image(tmp_path / "frame.jpg")


@pytest.fixture
def clip(tmp_path):
    """The path of a two-second video."""
    with av.open(tmp_path / "clip.mp4", "w") as container:
        stream = container.add_stream("mpeg4", rate=5, width=16, height=16)
        for _ in range(10):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
        container.mux(stream.encode())
    return tmp_path / "clip.mp4"
