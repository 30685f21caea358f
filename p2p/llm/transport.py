"""Send one request: the provider's SDK, the time-out, the retries, and a wait that can be interrupted.

The request runs on a thread with its own event loop. The caller's thread only waits, so it may have a running
loop of its own, it still gets Ctrl-C, and it is the only thread that touches the ledger or `check_stop`.
The retries are here, not in the SDKs, because each attempt must be set against the cost cap.
"""

import random
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass, replace

import tenacity
from anyio.from_thread import start_blocking_portal
from pydantic import ValidationError
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import (
    ModelAPIError,
    ModelEmptyResponseError,
    ModelHTTPError,
    ModelInvalidResponseError,
    UnexpectedModelBehavior,
)
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from p2p.llm import failures
from p2p.llm.billing import LONGEST_REPLY, POLL_SECONDS, Bill
from p2p.llm.settings import ProviderSettings

LONGEST_BACKOFF = 60.0  # seconds
_LOWEST_MODEL_LIMIT = 4096  # tokens; every model can write a reply this long
_CONNECT_MARGIN = 1.0  # seconds


@dataclass(frozen=True)
class _OutputLimit:
    """What a server takes as an output limit. No API says, so it is learnt from refusals, which are free."""

    tokens: int
    as_max_tokens: bool
    """OpenAI's models need `max_completion_tokens`, which Ollama and others ignore without a word."""

    def after(self, error: ModelAPIError, sent: int) -> "_OutputLimit | None":
        """Return what to try next, or None if the limit is not what was refused."""
        if self.as_max_tokens and failures.wants_max_completion_tokens(error):
            return replace(self, as_max_tokens=False)
        if (spare := sent - _LOWEST_MODEL_LIMIT) > 0 and failures.output_limit_may_be_too_high(error, spare):
            return replace(self, tokens=max(sent // 2, _LOWEST_MODEL_LIMIT))
        return None


class Transport:
    """Reaches the model `provider:name`."""

    def __init__(self, model: str, settings: ProviderSettings, check_stop: Callable[[], None]) -> None:
        self._model = model
        self._settings = settings
        self._check_stop = check_stop
        by_openai = not settings.openai_base_url or re.match(r"openai:(gpt-|o)\d", model)
        self._limit = _OutputLimit(LONGEST_REPLY, as_max_tokens=not by_openai)
        self.text_tools = settings.p2p_model_text_tools or _needs_text_tools(model)

    def send(self, messages: list[ModelMessage], parameters: ModelRequestParameters, bill: Bill) -> None:
        """Make the request. Each attempt that may cost money goes on the bill, an interrupted one too."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(failures.worth_retrying),
            stop=tenacity.stop_after_attempt(1 + self._settings.p2p_model_retries),
            wait=self._backoff,
            sleep=self._sleep,
            reraise=True,
        )
        try:
            return retrying(self._attempt_within_cap, messages, parameters, bill)
        except ModelAPIError as error:
            attempts = retrying.statistics["attempt_number"]
            failure = failures.explain(error, self._model, attempts, self._settings)
        # Raised out here so that the SDK's error, which holds the key, is not attached to it.
        raise failure

    def _attempt_within_cap(
        self, messages: list[ModelMessage], parameters: ModelRequestParameters, bill: Bill
    ) -> None:
        limit = self._limit
        while True:
            self._check_stop()
            with bill.reserve(limit.tokens, self._check_stop) as tokens:
                try:
                    self._attempt(messages, parameters, bill, tokens, limit.as_max_tokens)
                except ModelAPIError as error:
                    if tokens is None or (other := limit.after(error, tokens)) is None:
                        raise
                    limit = other
                else:
                    self._limit = limit
                    return

    def _attempt(
        self,
        messages: list[ModelMessage],
        parameters: ModelRequestParameters,
        bill: Bill,
        max_tokens: int | None,
        as_max_tokens: bool,
    ) -> None:
        started, sent = time.monotonic(), threading.Event()
        with start_blocking_portal() as portal:
            request = portal.start_task_soon(
                self._request, messages, parameters, max_tokens, as_max_tokens, sent
            )
            try:
                while not wait([request], POLL_SECONDS).done:
                    self._check_stop()
            finally:
                seconds = time.monotonic() - started
                if request.cancel():
                    if sent.is_set():
                        bill.record_loss("it was interrupted", seconds)
                elif (error := request.exception()) is None:
                    bill.record(request.result(), seconds)
                elif sent.is_set() and failures.may_be_billed(error):
                    bill.record_loss(failures.summary(error, self._settings), seconds)
        request.result()

    async def _request(
        self,
        messages: list[ModelMessage],
        parameters: ModelRequestParameters,
        max_tokens: int | None,
        as_max_tokens: bool,
        sent: threading.Event,
    ) -> ModelResponse:
        seconds = self._settings.p2p_model_timeout
        # `timeout` bounds each read and `request_timeout` the whole; the SDKs leave retrying to `send`.
        # The former comes first, because only its error tells a failed connection from a lost reply.
        options = ModelSettings(timeout=seconds, request_timeout=seconds + _CONNECT_MARGIN, max_retries=0)
        if max_tokens is not None:
            options["max_tokens"] = max_tokens
        async with self._connect(as_max_tokens) as model:
            sent.set()
            try:
                return await model_request(
                    model, messages, model_settings=options, model_request_parameters=parameters
                )
            except (UnexpectedModelBehavior, ValidationError) as error:
                body = getattr(error, "body", None)
                # Gateways that have already begun a 200 put the failure in its body.
                if isinstance(body, dict) and isinstance(inner := body.get("error"), dict):
                    code = inner["code"] if inner.get("code") in range(400, 600) else 500
                    raise ModelHTTPError(code, self._model, body) from error
                if isinstance(error, ModelEmptyResponseError):
                    return ModelResponse(parts=[], usage=_usage_in(body))
                raise ModelInvalidResponseError(self._model, str(error)) from error

    def _connect(self, as_max_tokens: bool) -> Model:
        """Return a new SDK client, since its connections belong to one event loop."""
        provider, _, name = self._model.partition(":")
        settings = self._settings
        # Each SDK takes a second or more to import, and a session seldom needs both.
        if provider == "gemini":
            from pydantic_ai.models.google import GoogleModel
            from pydantic_ai.providers.google import GoogleProvider

            address = str(settings.google_gemini_base_url or "") or None
            return GoogleModel(name, provider=GoogleProvider(api_key=settings.gemini_key, base_url=address))

        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.profiles.openai import OpenAIModelProfile
        from pydantic_ai.providers.openai import OpenAIProvider

        # Both are spelled out, because the SDK would take an empty variable for a value.
        address = str(settings.openai_base_url or "https://api.openai.com/v1")
        key = settings.openai_api_key or "none"
        profile = OpenAIModelProfile(openai_chat_supports_max_completion_tokens=not as_max_tokens)
        return OpenAIChatModel(name, provider=OpenAIProvider(api_key=key, base_url=address), profile=profile)

    def _backoff(self, state: tenacity.RetryCallState) -> float:
        doubling = tenacity.wait_exponential(multiplier=self._settings.p2p_model_backoff, max=LONGEST_BACKOFF)
        error = state.outcome.exception() if state.outcome else None
        asked = error.retry_after if isinstance(error, ModelAPIError) else None
        # The system's generator, so that sessions with one seed do not retry in step.
        return max(asked or 0.0, doubling(state) * random.SystemRandom().uniform(0.75, 1.25))

    def _sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._check_stop()
            time.sleep(min(left, POLL_SECONDS))


def _usage_in(body: object) -> RequestUsage:
    """A completion with no choices can still have been paid for."""
    usage = (body.get("usage") if isinstance(body, dict) else None) or {}
    return RequestUsage(
        input_tokens=usage.get("prompt_tokens") or 0, output_tokens=usage.get("completion_tokens") or 0
    )


def _needs_text_tools(model: str) -> bool:
    """OpenAI's newer models refuse function calling over Chat Completions while they reason."""
    provider, _, name = model.partition(":")
    if provider != "openai":
        return False
    from pydantic_ai.providers.openai import OpenAIProvider

    profile = OpenAIProvider.model_profile(name) or {}
    return bool(profile.get("openai_chat_function_tools_require_reasoning_off"))
