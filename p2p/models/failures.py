"""Sort a failed request into worth retrying or not, and say its cause and fix."""

from pydantic_ai import exceptions

from p2p.models.errors import ErrorKind, ModelError
from p2p.models.settings import Settings

LONGEST_RETRY_AFTER = 600.0  # seconds; beyond this the user is better off resuming later
_LONGEST_DETAIL = 500  # characters; a proxy's error is a whole web page
_VARIABLES = {
    "gemini": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
}


def worth_retrying(error: BaseException) -> bool:
    return (
        isinstance(error, exceptions.ModelAPIError)
        and _is_transient(error)
        and (error.retry_after or 0) <= LONGEST_RETRY_AFTER
    )


def explain(error: exceptions.ModelAPIError, model: str, attempts: int, settings: Settings) -> ModelError:
    """Return the error to show the user, with no key in it even if the server quoted one."""
    key, address = _VARIABLES[model.partition(":")[0]]
    status = _status(error)
    detail = settings.redact(_detail(error), shortest=1)[:_LONGEST_DETAIL].rstrip(". \n")
    kind: ErrorKind = "refused"
    cause = f"{model} refused the request"
    if _is_transient(error):
        kind, cause = "unavailable", f"{model} gave no answer in {attempts} attempt{'s' * (attempts > 1)}"
        if isinstance(error, exceptions.ModelTimeoutError | exceptions.ModelRequestTimeout):
            fix = (
                f"If the model is just slow, raise P2P_MODEL_TIMEOUT (now {settings.p2p_model_timeout:g} s)."
            )
        elif status is None:
            fix = f"Check the network, and {address} if it is set."
        else:
            fix = "Try again later, or raise P2P_MODEL_RETRIES."
    elif status == 413 or isinstance(error, exceptions.ModelContextWindowExceededError):
        kind, cause = "too_large", f"The request is too large for {model}"
        fix = "Use a model or a server with a larger context."
    elif isinstance(error, exceptions.ModelQuotaExceededError):
        fix = "Check the account's quota and billing."
    elif isinstance(error, exceptions.ModelAuthenticationError):
        fix = f"Check {key}, and that it may use this model."
    elif status in (None, 404):
        fix = f"Check the model's name, and {address} if it is set."
    elif "tool" in detail.lower() and not settings.p2p_model_text_tools:
        fix = "If the server has no function calling, set P2P_MODEL_TEXT_TOOLS=1."
    else:
        fix = "Check that the model takes this input (a vision model for images), or choose another."
    return ModelError(kind, f"{cause} ({f'HTTP {status}: ' if status else ''}{detail}). {fix}")


def _is_transient(error: exceptions.ModelAPIError) -> bool:
    lasting = (
        exceptions.ModelQuotaExceededError,  # comes as a 429, but waiting adds no credit
        exceptions.ModelRequestRejectedError,
        exceptions.ModelInvalidResponseError,
    )
    status = _status(error)
    return not isinstance(error, lasting) and (status is None or status in (408, 429) or status >= 500)


def _status(error: exceptions.ModelAPIError) -> int | None:
    return error.status_code if isinstance(error, exceptions.ModelHTTPError) else None


def _detail(error: exceptions.ModelAPIError) -> str:
    if not isinstance(error, exceptions.ModelHTTPError):
        return error.message
    body = error.body
    for field in ("error", "message"):
        if isinstance(body, dict):
            body = body.get(field, body)
    return str(body or "no reason given")
