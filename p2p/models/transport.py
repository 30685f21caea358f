"""Send one request: the provider's SDK, the time-out, the retries, and a wait that can be interrupted.

The request runs on a thread with its own event loop. The caller's thread only waits, so it may have a running
loop of its own, it still gets Ctrl-C, and it is the only thread that touches the ledger or the checkpoint.
"""

import random
import time
from collections.abc import Callable
from concurrent.futures import wait

import tenacity
from anyio.from_thread import start_blocking_portal
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelAPIError, ModelEmptyResponseError
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from p2p.models.failures import explain, worth_retrying
from p2p.models.settings import Settings

POLL_SECONDS = 0.5
LONGEST_BACKOFF = 60.0  # seconds


class Transport:
    """Reaches the model `provider:name`."""

    def __init__(self, model: str, settings: Settings, checkpoint: Callable[[], None]) -> None:
        self._model = model
        self._settings = settings
        self._checkpoint = checkpoint
        self.text_tools = settings.p2p_model_text_tools or _refuses_tools(model)

    def send(
        self,
        messages: list[ModelMessage],
        parameters: ModelRequestParameters,
        keep: Callable[[ModelResponse, float], None],
    ) -> None:
        """Make the request, and pass the response and the seconds it took to `keep`.

        `keep` is a callback so that a response is kept even if it lands just as the wait is interrupted.
        """
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(worth_retrying),
            stop=tenacity.stop_after_attempt(1 + self._settings.p2p_model_retries),
            wait=self._backoff,
            sleep=self._sleep,
            reraise=True,
        )
        try:
            return retrying(self._attempt, messages, parameters, keep)
        except ModelAPIError as error:
            failure = explain(error, self._model, retrying.statistics["attempt_number"], self._settings)
        # Raised out here so that the SDK's error, which holds the key, is not attached to it.
        raise failure

    def _attempt(
        self,
        messages: list[ModelMessage],
        parameters: ModelRequestParameters,
        keep: Callable[[ModelResponse, float], None],
    ) -> None:
        self._checkpoint()
        started = time.monotonic()
        with start_blocking_portal() as portal:
            request = portal.start_task_soon(self._request, messages, parameters)
            try:
                while not wait([request], POLL_SECONDS).done:
                    self._checkpoint()
            finally:
                if not request.cancel() and request.exception() is None:
                    keep(request.result(), time.monotonic() - started)
        request.result()

    async def _request(
        self, messages: list[ModelMessage], parameters: ModelRequestParameters
    ) -> ModelResponse:
        seconds = self._settings.p2p_model_timeout
        # `timeout` bounds each read and `request_timeout` the whole; the SDKs leave retrying to `send`.
        options = ModelSettings(timeout=seconds, request_timeout=seconds, max_retries=0)
        async with self._connect() as model:
            try:
                return await model_request(
                    model, messages, model_settings=options, model_request_parameters=parameters
                )
            except ModelEmptyResponseError:
                return ModelResponse(parts=[])

    def _connect(self) -> Model:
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
        from pydantic_ai.providers.openai import OpenAIProvider

        # Both are spelled out, because the SDK would take an empty variable for a value.
        address = str(settings.openai_base_url or "https://api.openai.com/v1")
        key = settings.openai_api_key or "none"
        return OpenAIChatModel(name, provider=OpenAIProvider(api_key=key, base_url=address))

    def _backoff(self, state: tenacity.RetryCallState) -> float:
        doubling = tenacity.wait_exponential(multiplier=self._settings.p2p_model_backoff, max=LONGEST_BACKOFF)
        error = state.outcome.exception() if state.outcome else None
        asked = error.retry_after if isinstance(error, ModelAPIError) else None
        # The system's generator, so that sessions with one seed do not retry in step.
        return max(asked or 0.0, doubling(state) * random.SystemRandom().uniform(0.75, 1.25))

    def _sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._checkpoint()
            time.sleep(min(left, POLL_SECONDS))


def _refuses_tools(model: str) -> bool:
    """OpenAI's newer models refuse function calling over Chat Completions while they reason."""
    provider, _, name = model.partition(":")
    if provider != "openai":
        return False
    from pydantic_ai.providers.openai import OpenAIProvider

    profile = OpenAIProvider.model_profile(name) or {}
    return bool(profile.get("openai_chat_function_tools_require_reasoning_off"))
