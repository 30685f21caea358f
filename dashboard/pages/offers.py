"""What the forms for a new session and for a new sweep both offer."""

from typing import Any

from p2p import nodes
from p2p.llm.choice import DEFAULT_MODELS, configured_providers, resolve_model
from p2p.llm.errors import ModelSetupError
from p2p.store.request import BUILTIN


def models_and_nodes() -> dict[str, Any]:
    try:
        default_model = resolve_model(None)
    except ModelSetupError:  # a server of the person's own is set, and only they know its models
        default_model = ""
    models = [BUILTIN, *(f"{name}:{DEFAULT_MODELS[name]}" for name in configured_providers())]
    return {"default_model": default_model, "models": models, "nodes": nodes.list()}
