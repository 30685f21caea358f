"""Say why a request failed, whether another attempt can help, and whether it may have been billed."""

import re
import ssl
from dataclasses import dataclass

from pydantic_ai import exceptions

from p2p.llm.errors import CONTEXT_ADVICE, ErrorKind, ModelError
from p2p.llm.settings import ProviderSettings

LONGEST_RETRY_AFTER = 600.0  # seconds; beyond this the user is better off resuming later
_LONGEST_DETAIL = 500  # characters; a proxy's error is a whole web page
_GATEWAY_STATUSES = (502, 504, 524)  # the model behind the gateway may have gone on to answer
_VARIABLES = {
    "gemini": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
}


@dataclass(frozen=True)
class _Cause:
    """Why a request failed. It is recognised by the SDK's `category`, or by the server's `words`."""

    kind: ErrorKind
    what: str
    fix: str
    words: str = ""
    category: type[Exception] | tuple[()] = ()


_RATE_TOO_LOW = _Cause(
    "too_large",
    "The request is too large for the account's rate limit on {model}",
    "Raise the account's tokens per minute, or choose another model.",
    r"request too large for",
)
_CONTEXT_TOO_SMALL = _Cause(
    "too_large",
    "The request is too large for {model}",
    CONTEXT_ADVICE,
    r"context (size|length|window|limit)|(prompt|input) is too long|input token count.*exceeds",
    exceptions.ModelContextWindowExceededError,
)
_NO_IMAGES = _Cause(
    "refused",
    "{model} refused the images or video",
    "Check that it is a vision model, or choose another.",
    r"^HTTP 4(00|04|15|22).*\b(image|video|multimodal)|image input",
)
_NO_TOOLS = _Cause(
    "refused",
    "{model} refused function calling",
    "If the server has none, set P2P_MODEL_TEXT_TOOLS=1.",
    r"^HTTP 4(00|04|22).*\b(tool|function.call)|\btools param",
)
# Causes that a retry cannot fix, whatever the HTTP status. The first that matches wins.
_CAUSES = (
    _RATE_TOO_LOW,
    _CONTEXT_TOO_SMALL,
    _Cause(
        "too_large",
        "The request is too large for {model}",
        "Use fewer or smaller images or a shorter video, or raise the server's limit.",
        r"^HTTP 413|payload size exceeds|too many images|at most \d+ image",
    ),
    _Cause(
        "refused",
        "{model} has no quota left for this account",
        "Check the account's quota and billing.",
        r"^HTTP 402|\blimit: 0\b|credits? (balance )?(is|are) (too low|depleted)|spend(ing)? cap",
        exceptions.ModelQuotaExceededError,
    ),
    _Cause(
        "refused",
        "{model} is not offered in this location",
        "Run p2p from a region that the provider serves, or choose another provider.",
        r"(location|country|region|territory).{0,20} not supported|not available in your (country|region)",
    ),
    _Cause(
        "blocked",
        "The content filter of {model} blocked the prompt",
        "Reword the intent, or choose another model.",
        r"content_filter|content_policy|content management policy|violating our usage polic|was flagged",
    ),
    _Cause(
        "refused",
        "{model} refused the function schemas",
        "Set P2P_MODEL_TEXT_TOOLS=1 to describe them in the prompt, or choose another model.",
        r"too many states|invalid schema|function_declarations",
        exceptions.ModelSchemaTooComplexError,
    ),
    _NO_IMAGES,
    _NO_TOOLS,
    _Cause(
        "refused",
        "{model} does not fit in the server's memory",
        "Choose a smaller model, or free some memory there.",
        r"requires more (system|gpu) memory",
    ),
    _Cause(
        "refused",
        "{model} refused the key",
        "Check {key}, and that it may use this model.",
        r"^HTTP 40[13]|api key (not valid|expired)",
        exceptions.ModelAuthenticationError,
    ),
    _Cause(
        "refused",
        "{model} was not found",
        "Check the model's name, and {address} if it is set.",
        r"^HTTP (404|405|501)",
        exceptions.ModelNotFoundError,
    ),
    _Cause(
        "refused",
        "The reply of {model} does not follow the API",
        "Check {address} if it is set.",
        category=exceptions.ModelInvalidResponseError,
    ),
)
_BAD_CERTIFICATE = _Cause(
    "refused",
    "The certificate of the server for {model} is not trusted",
    "Check {address}. Behind a proxy with its own authority, name that in SSL_CERT_FILE.",
)
_UNKNOWN = _Cause("refused", "{model} refused the request", "Put that right, or choose another model.")


def worth_retrying(error: BaseException) -> bool:
    return (
        isinstance(error, exceptions.ModelAPIError)
        and _permanent_cause(error) is None
        and (error.retry_after or 0) <= LONGEST_RETRY_AFTER
    )


def may_be_billed(error: BaseException) -> bool:
    """False only if the request never left, or the provider itself turned it down."""
    if (status := _status(error)) is not None:
        return status in _GATEWAY_STATUSES
    if isinstance(error, exceptions.ModelConnectionError):
        return error.phase not in ("pool", "connect")
    return not isinstance(error, exceptions.ModelRequestRejectedError | exceptions.UserError)


def wants_max_completion_tokens(error: exceptions.ModelAPIError) -> bool:
    return _status(error) == 400 and _mentions(error, r"use .?max_completion_tokens")


def output_limit_may_be_too_high(error: exceptions.ModelAPIError, spare: int) -> bool:
    """Whether `spare` fewer tokens could help. They count against the context and the rate limit too."""
    if _status(error) in (400, 422) and _mentions(error, r"max_?(completion_|output_?|new_)?tokens"):
        return True
    cause = _permanent_cause(error)
    if cause is _RATE_TOO_LOW and (figures := re.search(r"Limit (\d+), Requested (\d+)", _detail(error))):
        return int(figures[2]) - int(figures[1]) <= spare
    return cause is _CONTEXT_TOO_SMALL and _mentions(error, r"completion|output")


def summary(error: BaseException, settings: ProviderSettings) -> str:
    """Return the failure in the server's words, with no key in it even if the server quoted one."""
    return settings.redact(_detail(error), shortest=1)[:_LONGEST_DETAIL].rstrip(". \n")


def explain(
    error: exceptions.ModelAPIError, model: str, attempts: int, settings: ProviderSettings
) -> ModelError:
    """Return the error to show the user."""
    key, address = _VARIABLES[model.partition(":")[0]]
    cause = _permanent_cause(error) or _Cause(
        "unavailable",
        f"{{model}} gave no answer in {attempts} attempt{'s' * (attempts > 1)}",
        _transient_advice(error, settings),
    )
    if cause is _NO_TOOLS and settings.p2p_model_text_tools:
        cause = _UNKNOWN
    what, fix = (text.format(model=model, key=key, address=address) for text in (cause.what, cause.fix))
    return ModelError(cause.kind, f"{what} ({summary(error, settings)}). {fix}")


def _permanent_cause(error: exceptions.ModelAPIError) -> _Cause | None:
    if isinstance(_root(error), ssl.SSLCertVerificationError):
        return _BAD_CERTIFICATE
    status = _status(error)
    for cause in _CAUSES:
        if isinstance(error, cause.category) or (status and cause.words and _mentions(error, cause.words)):
            return cause
    transient = status is None or status in (408, 409, 429, 499) or status >= 500
    return None if transient and not isinstance(error, exceptions.ModelRequestRejectedError) else _UNKNOWN


def _transient_advice(error: exceptions.ModelAPIError, settings: ProviderSettings) -> str:
    if (error.retry_after or 0) > LONGEST_RETRY_AFTER:
        return (
            f"The server asks for a wait of {(error.retry_after or 0) / 60:.0f} minutes. Resume after that."
        )
    if _status(error) is None and not may_be_billed(error):
        return "No connection was made. Check the network, and {address} if it is set."
    if isinstance(error, exceptions.ModelTimeoutError | exceptions.ModelRequestTimeout):
        return f"If the model is just slow, raise P2P_MODEL_TIMEOUT (now {settings.p2p_model_timeout:g} s)."
    if _status(error) is None:
        return "Check the network, and {address} if it is set."
    if _status(error) == 429:
        return "The account's rate limit was reached. Try again later, or raise P2P_MODEL_RETRIES."
    return "Try again later, or raise P2P_MODEL_RETRIES."


def _status(error: BaseException) -> int | None:
    return error.status_code if isinstance(error, exceptions.ModelHTTPError) else None


def _root(error: BaseException) -> BaseException:
    while (inner := error.__cause__ or error.__context__) and not isinstance(error, ssl.SSLError):
        error = inner
    return error


def _mentions(error: exceptions.ModelAPIError, words: str) -> bool:
    return bool(re.search(words, f"{_detail(error)} {error.provider_error_code or ''}", re.IGNORECASE))


def _detail(error: BaseException) -> str:
    if not isinstance(error, exceptions.ModelHTTPError):
        return str(error) or type(error).__name__
    body = error.body
    if isinstance(body, list) and body:  # Gemini's Chat Completions endpoint wraps its errors so
        body = body[0]
    for field in ("error", "message"):
        if isinstance(body, dict):
            body = body.get(field, body)
    return f"HTTP {error.status_code}: {body or 'no reason given'}"
