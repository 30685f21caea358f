"""Turn what the user typed after `--model`, or nothing, into a model that can be reached."""

from p2p.llm.errors import ModelSetupError
from p2p.llm.settings import load_settings
from p2p.store.request import BUILTIN

DEFAULT_MODELS = {"gemini": "gemini-4-hydrogen", "openai": "gpt-6.2-sol"}
_SPELLINGS = {"gemini": "gemini", "google": "gemini", "openai": "openai"}
_HOW_TO_CONFIGURE = {
    "gemini": "Set GEMINI_API_KEY",
    "openai": "Set OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own",
}


def configured_providers() -> list[str]:
    """Return the providers that have a key or a server set, the preferred one first."""
    settings = load_settings()
    access = {"gemini": settings.gemini_key, "openai": settings.openai_api_key or settings.openai_base_url}
    return [provider for provider, value in access.items() if value]


def resolve_model(name: str | None) -> str:
    """Return `builtin`, `gemini:NAME` or `openai:NAME`, without touching the network.

    Args:
        name: The user's choice, or None for the default model of the first configured provider.

    Raises:
        ModelSetupError: The provider is unknown, the name is empty, or a key is missing.
    """
    if name is None:
        return _default_model()
    if name.strip().lower() == BUILTIN:
        return BUILTIN
    spelling, _, model = (part.strip() for part in name.partition(":"))
    provider = _SPELLINGS.get(spelling.lower())
    if provider is None:
        problem = f"Unknown model provider in {name!r}" if name.strip() else "The model's name is empty"
        raise ModelSetupError(
            f"{problem}. Use builtin, gemini:NAME or openai:NAME. "
            "With OPENAI_BASE_URL set, openai:NAME reaches any Chat Completions server."
        )
    if not model:
        raise ModelSetupError(
            f"{name!r} names no model. Add one, as in {provider}:{DEFAULT_MODELS[provider]}."
        )
    if provider not in configured_providers():
        raise ModelSetupError(
            f"{provider}:{model} needs an API key. {_HOW_TO_CONFIGURE[provider]}, or use --model builtin."
        )
    return f"{provider}:{model}"


def _default_model() -> str:
    providers = configured_providers()
    if not providers:
        return BUILTIN
    if providers[0] == "openai" and load_settings().openai_base_url:
        raise ModelSetupError(
            "OPENAI_BASE_URL is set, but no model is named. "
            "Name one that the server has with --model openai:NAME, or use --model builtin."
        )
    return f"{providers[0]}:{DEFAULT_MODELS[providers[0]]}"
