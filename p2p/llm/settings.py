"""Which model to use and how to reach it, from `--model` and the environment. No request is made here."""

from typing import Annotated, Any

from pydantic import Field, HttpUrl, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from p2p.llm.errors import ModelSetupError
from p2p.store.request import BUILTIN

# Local servers take any word for a key ("ollama", "anything"), and a reply may well use that word.
SHORTEST_REAL_KEY = 12

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class ProviderSettings(BaseSettings):
    """Each field is read from the variable of the same name in capitals."""

    model_config = SettingsConfigDict(env_ignore_empty=True, hide_input_in_errors=True)

    gemini_api_key: SecretStr | None = None
    google_api_key: SecretStr | None = None
    """Used if GEMINI_API_KEY is not set."""
    openai_api_key: SecretStr | None = None
    google_gemini_base_url: HttpUrl | None = None
    openai_base_url: HttpUrl | None = None
    """Any Chat Completions server."""
    p2p_model_timeout: float = Field(default=300, gt=0, allow_inf_nan=False)
    """Seconds that one attempt at a request may take."""
    p2p_model_retries: int = Field(default=5, ge=0)
    """Attempts after the first, on 429, 5xx, a time-out or a failed connection."""
    p2p_model_backoff: Amount = 2
    """Seconds before the first retry; doubled for each further one."""
    p2p_model_price: Annotated[tuple[Amount, Amount] | None, NoDecode] = None
    """USD per million input and output tokens, for a model with no known price."""
    p2p_model_text_tools: bool = False
    """Describe tools in the prompt, for a server that refuses function calling."""

    @field_validator("gemini_api_key", "google_api_key", "openai_api_key", mode="before")
    @classmethod
    def _clean_key(cls, key: Any) -> Any:
        if not isinstance(key, str):
            return key
        key = key.strip()
        # An HTTP library would refuse such a header, and quote it in its error.
        if not (key.isascii() and key.isprintable()):
            raise ValueError("it holds a character that no key has; copy the key again")
        return key or None

    @field_validator("p2p_model_price", mode="before")
    @classmethod
    def _split_price(cls, price: Any) -> Any:
        if not isinstance(price, str):
            return price
        if price.count(",") != 1:
            raise ValueError("give it as IN,OUT in USD per million tokens, such as 1.5,7.5")
        return [part.strip() for part in price.split(",")]

    @property
    def gemini_key(self) -> SecretStr | None:
        return self.gemini_api_key or self.google_api_key

    def redact(self, text: str, shortest: int = SHORTEST_REAL_KEY) -> str:
        """Return text without any configured key of `shortest` characters or more."""
        for key in (self.gemini_api_key, self.google_api_key, self.openai_api_key):
            if key is not None and len(key) >= shortest:
                text = text.replace(key.get_secret_value(), "[redacted]")
        return text


def load_settings() -> ProviderSettings:
    """Read the environment, raising `ModelSetupError` for a variable that makes no sense."""
    try:
        return ProviderSettings()
    except ValidationError as error:
        problems = [
            f"{str(problem['loc'][0]).upper()} is not valid: {problem['msg'].removeprefix('Value error, ')}."
            for problem in error.errors()
        ]
    # Raised out here so that the ValidationError, which holds the values, is not attached to it.
    raise ModelSetupError(" ".join(problems))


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
