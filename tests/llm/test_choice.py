"""Choosing a model from the command line and the environment."""

import subprocess
import sys

import pytest

from p2p.llm.client import ModelClient
from p2p.llm.errors import ModelSetupError
from p2p.llm.settings import configured_providers, resolve_model

LOCAL = {"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}


@pytest.fixture
def environment(monkeypatch):
    def set_all(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_all


@pytest.mark.parametrize(
    ("variables", "name", "expected"),
    [
        ({}, None, "builtin"),
        ({"GEMINI_API_KEY": "", "OPENAI_API_KEY": " "}, None, "builtin"),
        ({"GOOGLE_API_KEY": "g"}, None, "gemini:gemini-4-hydrogen"),
        ({"GEMINI_API_KEY": "g", "OPENAI_API_KEY": "o"}, None, "gemini:gemini-4-hydrogen"),
        ({"OPENAI_API_KEY": "o"}, None, "openai:gpt-6.2-sol"),
        ({"OPENAI_API_KEY": "o"}, "Builtin", "builtin"),
        ({"GEMINI_API_KEY": "g"}, "Google:gemini-x", "gemini:gemini-x"),
        (LOCAL, "OpenAI:hf.co/Org/Model:Q4", "openai:hf.co/Org/Model:Q4"),
    ],
)
def test_a_choice_resolves_to_its_canonical_name(environment, variables, name, expected):
    environment(variables)
    assert resolve_model(name) == expected


@pytest.mark.parametrize(
    ("variables", "name", "advice"),
    [
        ({}, "acme:big", "gemini:NAME or openai:NAME"),
        ({}, "gpt-6.2-sol", "gemini:NAME or openai:NAME"),
        ({}, "", "name is empty"),
        ({"GEMINI_API_KEY": "g"}, "gemini:", "names no model"),
        ({"OPENAI_API_KEY": "o"}, "gemini:x", "Set GEMINI_API_KEY"),
        ({"GEMINI_API_KEY": "g"}, "openai:x", "Set OPENAI_API_KEY"),
        (LOCAL | {"OPENAI_API_KEY": "o"}, None, "--model openai:NAME"),
        ({"OPENAI_BASE_URL": "localhost:8000"}, "openai:x", "OPENAI_BASE_URL is not valid"),
        ({"P2P_MODEL_TIMEOUT": "0"}, None, "P2P_MODEL_TIMEOUT is not valid"),
        ({"P2P_MODEL_RETRIES": "many"}, None, "P2P_MODEL_RETRIES is not valid"),
        ({"P2P_MODEL_PRICE": "3"}, None, "IN,OUT"),
        ({"P2P_MODEL_PRICE": "3,-1"}, None, "P2P_MODEL_PRICE is not valid"),
    ],
)
def test_a_bad_choice_names_its_fix(environment, variables, name, advice):
    environment(variables)
    with pytest.raises(ModelSetupError, match=advice):
        resolve_model(name)


def test_a_mangled_key_is_refused_without_being_quoted(environment):
    environment({"OPENAI_API_KEY": "sk-first-half\nsecond-half"})
    with pytest.raises(ModelSetupError, match="OPENAI_API_KEY") as raised:
        resolve_model(None)
    assert "half" not in str(raised.value)
    assert raised.value.__context__ is None


def test_providers_count_as_configured_by_a_key_or_a_server(environment):
    assert configured_providers() == []
    environment(LOCAL | {"GOOGLE_API_KEY": "g"})
    assert configured_providers() == ["gemini", "openai"]


@pytest.mark.parametrize("model", ["gemini:x", "openai:x", "builtin"])
def test_a_client_that_cannot_work_fails_at_construction(ledger, model):
    with pytest.raises(ModelSetupError):
        ModelClient(model, ledger)


def test_choosing_a_model_imports_no_sdk():
    code = (
        "import sys, p2p.llm.settings, p2p.store.calls, p2p.llm.content, p2p.llm.errors;"
        "assert not {'pydantic_ai', 'openai', 'google.genai'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
