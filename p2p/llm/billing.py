"""Prices and the cost cap: money is set aside before each attempt, and the attempt is recorded after it.

pydantic-ai's `UsageLimits` checks one run's cost after a reply has come, so it cannot bound that reply, count
a lost one, or share a cap among a session's conversations.
"""

import itertools
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from genai_prices import calc_price
from pydantic import TypeAdapter
from pydantic_ai.messages import ModelResponse
from pydantic_ai.usage import RequestUsage

from p2p.llm.content import estimate_tokens
from p2p.llm.conversation import Conversation, readable
from p2p.llm.errors import CONTEXT_ADVICE, BudgetSpent, ModelError, ModelSetupError
from p2p.llm.settings import ProviderSettings, load_settings
from p2p.store.calls import Ledger, ModelCall

# The range of the output limit under a cost cap, in tokens, thinking included.
SHORTEST_REPLY, LONGEST_REPLY = 64, 32_768
RESPONSE = TypeAdapter(ModelResponse)
POLL_SECONDS = 0.5

# USD set aside for the attempts in flight. Kept here, since a session's clients share only their ledger.
_reserved: dict["Bill", float] = {}
_settled = threading.Condition()


def cost_usd(model: str, usage: RequestUsage, settings: ProviderSettings) -> float | None:
    """Return what usage costs on `provider:name`, or None if the model has no known price."""
    provider, _, name = model.partition(":")
    if provider == "openai" and settings.openai_base_url:
        # The address may be that of another hosted service, with prices of its own.
        with suppress(LookupError):
            return float(calc_price(usage, name, provider_api_url=str(settings.openai_base_url)).total_price)
    with suppress(LookupError):
        vendor = "google" if provider == "gemini" else provider
        return float(calc_price(usage, name, provider_id=vendor).total_price)
    if settings.p2p_model_price is None:
        return None
    per_input, per_output = settings.p2p_model_price
    return (usage.input_tokens * per_input + usage.output_tokens * per_output) / 1e6


def highest_cost_usd(
    model: str, input_tokens: int, output_tokens: int, settings: ProviderSettings
) -> float | None:
    """Return the cost at worst: some providers cache a prompt unasked, and charge more for that."""
    usages = [
        RequestUsage(input_tokens=input_tokens, output_tokens=output_tokens, cache_write_tokens=written)
        for written in (0, input_tokens)
    ]
    costs = [cost for usage in usages if (cost := cost_usd(model, usage, settings)) is not None]
    return max(costs, default=None)


def require_price(model: str) -> None:
    """Raise `ModelSetupError` if the model has no known price, since a cost cap needs one."""
    if cost_usd(model, RequestUsage(input_tokens=1), load_settings()) is None:
        raise ModelSetupError(
            f"--max-cost cannot be kept, because the price of {model} is not known. "
            "Set P2P_MODEL_PRICE to IN,OUT in USD per million tokens, or leave out --max-cost."
        )


class Bill:
    """Reserves and records the cost of each attempt at a conversation's next request."""

    _outcome: ModelCall | Exception

    def __init__(
        self,
        model: str,
        settings: ProviderSettings,
        ledger: Ledger,
        max_cost: float | None,
        conversation: Conversation,
        key: str,
        index: int,
        purpose: str,
    ) -> None:
        self._model, self._settings, self._ledger, self._max_cost = model, settings, ledger, max_cost
        self._conversation, self._key, self._index, self._purpose = conversation, key, index, purpose
        self._input_tokens = conversation.estimate_input()
        self._limit: int | None = None
        self._limited_by_cap = False
        self._loss_note = ""

    @contextmanager
    def reserve(self, tokens: int, check_stop: Callable[[], None]) -> Iterator[int | None]:
        """Set aside the cost of one attempt, and yield its output limit: at most `tokens`, or None if no cap.

        Raises:
            BudgetSpent: The cap leaves too little for the prompt and a short reply.
        """
        if self._max_cost is None:
            yield None
            return
        while not self._try_to_reserve(tokens, self._max_cost):
            check_stop()
        try:
            yield self._limit
        finally:
            with _settled:
                del _reserved[self]
                _settled.notify_all()

    def record(self, response: ModelResponse, seconds: float) -> None:
        """Store a response. One that a larger cap or context would have changed is never replayed."""
        usage, reply = response.usage, readable(response)
        # Servers that do not count send zeros, or no usage at all.
        input_tokens = usage.input_tokens or None
        output_tokens = usage.output_tokens or (0 if input_tokens and not response.parts else None)
        if input_tokens is None or output_tokens is None:
            at_limit = self._limit if response.finish_reason == "length" else None
            usage = RequestUsage(
                input_tokens=input_tokens or self._input_tokens,
                output_tokens=output_tokens or at_limit or estimate_tokens([reply]),
            )
        failure = self._failure(response, usage)
        call = self._call(reply, cost_usd(self._model, usage, self._settings), seconds)
        call.input_tokens, call.output_tokens = input_tokens, output_tokens
        if failure:
            call.reply += f"\n\n[not used: {failure}]"
            self._record_unused(call)
            self._outcome = failure
            return
        call.response = self._settings.redact(RESPONSE.dump_json(response).decode())
        self._ledger.record(call)
        self._outcome = call

    def result(self) -> ModelCall:
        """Return the call that was recorded, or raise why its response cannot be used."""
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def record_loss(self, cause: str, seconds: float) -> None:
        """Store an attempt that the provider may have answered and billed, at the most that it can cost."""
        cost = self._highest_cost(self._limit or LONGEST_REPLY)
        counted = (
            f"Counted at the most that it can cost, ${cost:.4f}." if cost else "It may have been billed."
        )
        self._loss_note = f" The last attempt got no reply ({cause}). {counted}"
        self._record_unused(self._call(f"[no reply: {cause}. {counted}]", cost, seconds))

    def _try_to_reserve(self, tokens: int, max_cost: float) -> bool:
        with _settled:
            spent = self._ledger.spent()
            others = sum(cost for bill, cost in _reserved.items() if bill._ledger is self._ledger)
            limit = bisect_right(
                range(1, tokens + 1), max_cost - spent - others, key=lambda n: self._highest_cost(n) or 0.0
            )
            if others and limit < tokens:  # wait: most of what they reserved will be left over
                _settled.wait(POLL_SECONDS)
                return False
            if limit < SHORTEST_REPLY:
                raise BudgetSpent(
                    f"${spent:.4f} is spent and the next request needs at least "
                    f"${self._highest_cost(SHORTEST_REPLY):.4f}, which passes --max-cost {max_cost:g}."
                    f"{self._loss_note}"
                )
            self._limit, self._limited_by_cap = limit, limit < tokens
            _reserved[self] = self._highest_cost(limit) or 0.0
            return True

    def _failure(self, response: ModelResponse, usage: RequestUsage) -> Exception | None:
        own_server = self._model.startswith("openai:") and self._settings.openai_base_url
        if own_server and self._conversation.was_cut(response.usage.input_tokens):
            return ModelError(
                "too_large",
                f"The server cut the prompt for {self._model}: it read {usage.input_tokens:,} tokens "
                f"of about {self._input_tokens:,}. {CONTEXT_ADVICE}",
            )
        # Gemini reports a function call that the limit cut as malformed, and may stop a little short.
        stopped = response.finish_reason in ("length", "error")
        if stopped and self._limited_by_cap and usage.output_tokens >= 0.9 * (self._limit or 0):
            return BudgetSpent(
                f"The reply outgrew the {self._limit:,} tokens that --max-cost {self._max_cost:g} left."
            )
        return None

    def _highest_cost(self, output_tokens: int) -> float | None:
        return highest_cost_usd(self._model, self._input_tokens, output_tokens, self._settings)

    def _call(self, reply: str, cost: float | None, seconds: float) -> ModelCall:
        return ModelCall(
            key=self._key,
            index=self._index,
            purpose=self._purpose,
            model=self._model,
            prompt=self._settings.redact(self._conversation.newest),
            reply=self._settings.redact(reply),
            response="",
            cost_usd=cost,
            seconds=seconds,
        )

    def _record_unused(self, call: ModelCall) -> None:
        """Store it under a key of its own, so that its cost counts but a resume sends the request again."""
        keys = (f"{self._key}#unused-{number}" for number in itertools.count(1))
        call.key = next(key for key in keys if not self._ledger.find(key, self._index))
        self._ledger.record(call)
