"""One conversation: takes each response, and returns the answer or prepares the next request.

It never touches the network or the ledger, so a stored response and a live one take the same path.

pydantic-ai's `Agent` cannot be this loop: it runs tools and checks on other threads, fails where we ask again
(output limit, recitation, tool calls used up), and accepts an answer from a reply that was cut off.
"""

import math
from collections.abc import Sequence
from typing import Generic

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.usage import RequestUsage

from p2p.llm.content import Content, Image, describe, estimate_tokens
from p2p.llm.errors import CONTEXT_ADVICE, ErrorKind, ModelError, Rejected, Review
from p2p.llm.tools import ANSWER_TOOL, T, ToolCall, Toolset, as_json, calls_in

_SHORTEN = "Reply again, and keep both your reasoning and your answer shorter."
_ANSWER_NOW = f"You have used all your tool calls. Give your answer now, with `{ANSWER_TOOL}`."
_CALL_AGAIN = "Call one of the functions on offer, with valid JSON as its arguments."
_REWORD = "Reply again in your own words, and write any code afresh."
# Gemini's reasons for withholding a reply where asking again can help: the kind, the cause, and what to ask.
_WORTH_REASKING: dict[str | None, tuple[ErrorKind, str, str]] = {
    "MALFORMED_FUNCTION_CALL": ("invalid", "The function call was malformed", _CALL_AGAIN),
    "UNEXPECTED_TOOL_CALL": ("invalid", "The function that was called is not on offer", _CALL_AGAIN),
    "TOO_MANY_TOOL_CALLS": ("invalid", "The reply called too many functions", _CALL_AGAIN),
    "RECITATION": ("blocked", "The reply was withheld as too close to a published text", _REWORD),
    "IMAGE_RECITATION": ("blocked", "The reply was withheld as too close to a published image", _REWORD),
    "LANGUAGE": ("blocked", "The reply was in an unsupported language", "Reply again, in English."),
}
_SMALLEST_CONTEXT = 1024  # tokens; a lower count is a gateway's placeholder, or leaves out what was cached


class Conversation(Generic[T]):
    """The messages so far. A reply that cannot be used is sent back with the reason: a re-ask.

    Attributes:
        messages: What the next request carries.
        newest: The part of that which the model has not seen yet, as readable text.
    """

    def __init__(
        self,
        instructions: str,
        prompt: Sequence[Content],
        toolset: Toolset[T],
        max_reasks: int,
        text_tools: bool,
    ) -> None:
        self._toolset = toolset
        self._max_reasks = max_reasks
        self._reasks = 0
        self._text_tools = text_tools
        if text_tools:
            instructions = f"{instructions}\n\n{toolset.as_text()}"
        self.messages: list[ModelMessage] = [ModelRequest([SystemPromptPart(instructions), _user(prompt)])]
        self._content: list[Content] = [instructions, *prompt]
        self.newest = describe(self._content)
        self._own_characters = _characters(self._content)  # without replies: a server may trim those
        self._last_usage, self._new = RequestUsage(), list(self._content)
        self._has_thinking = False

    @property
    def parameters(self) -> ModelRequestParameters:
        """The tools on offer in the next request."""
        return ModelRequestParameters() if self._text_tools else self._toolset.parameters()

    @property
    def content(self) -> list[Content]:
        """Everything in the next request that takes up bytes and tokens."""
        return self._content if self._text_tools else [*self._content, self._toolset.as_text()]

    def estimate_input(self) -> int:
        """Return the tokens in the next request, on the high side."""
        # The server's own count of the exchange so far includes thinking that comes back as a signature.
        counted = self._last_usage.total_tokens + estimate_tokens(self._new)
        return max(estimate_tokens(self.content), counted)

    def was_cut(self, tokens: int) -> bool:
        """Whether a server that counted these tokens in the next request has dropped a part of it.

        Ollama silently drops the oldest messages, then cuts what is left to its context or half of it.
        """
        if tokens < _SMALLEST_CONTEXT:
            return False
        schemas = 0 if self._text_tools else _characters([self._toolset.as_text()])
        # Tokenizers take 3 to 4.5 characters to a token of these prompts. The nearer the count is to a
        # context's size, a power of two, the less room for doubt is needed.
        beyond = tokens - 2 ** round(math.log2(tokens))
        if abs(beyond) <= 4 and (self._own_characters + schemas) / tokens > (3 if beyond in (-1, 0) else 5):
            return True
        # A request can shrink when a chat template drops old thinking, or when the tools are used up.
        must_grow = not self._has_thinking and (self._toolset.calls_left > 0 or not self._toolset.tool_names)
        if must_grow and tokens < self._last_usage.input_tokens:
            return True
        return self._own_characters / tokens > 6  # without the schemas, which some servers drop

    def receive(self, response: ModelResponse) -> T | None:
        """Return the answer in a response, or None after preparing the next request."""
        self._last_usage = response.usage
        stop = abnormal_stop(response)
        if response.finish_reason == "content_filter" and stop not in _WORTH_REASKING:
            what = "prompt" if "block_reason" in (response.provider_details or {}) else "model's reply"
            raise ModelError("blocked", f"The provider blocked the {what}: {block_reason(response)}")
        whole = response.finish_reason not in ("content_filter", "length")
        if whole and (calls := calls_in(response, self._toolset.tool_names, self._toolset.field_names)):
            return self._run_calls(response, calls)
        if response.finish_reason == "length":
            self._discard_reply("truncated", "The reply was cut off at the output limit.", _SHORTEN)
        elif stop in _WORTH_REASKING:
            kind, cause, request = _WORTH_REASKING[stop]
            self._discard_reply(kind, f"{cause} ({stop}).", request)
        elif stop:
            self._discard_reply(
                "invalid", f"The provider stopped the reply ({stop}).", "Reply again, in full."
            )
        elif not (response.text or "").strip():
            self._discard_reply("empty", "The reply was empty.", _SHORTEN)
        else:
            reason = "The reply held no valid JSON object with the answer's fields."
            self._count_reask("invalid", reason)
            # A server that drops `tools` has never shown the model the schema.
            self._extend(response, [], [reason, self._toolset.as_text()])
        return None

    def _run_calls(self, response: ModelResponse, calls: list[ToolCall]) -> T | None:
        results: list[ToolReturnPart] = []
        follow_up: list[Content] = []
        mistake, could_call = None, self._toolset.calls_left > 0
        for call in calls:
            try:
                if call.name == ANSWER_TOOL:
                    return self._toolset.answer(call.arguments)
                content = self._toolset.run(call.name, call.arguments)
            except Review as review:
                content = [*review.shown, str(review)]
            except Rejected as rejection:
                content = [f"Not accepted: {rejection}", *rejection.shown, "Put this right and reply again."]
                # Running out of tool calls part-way through a reply does not count as a re-ask.
                if not (could_call and call.name in self._toolset.tool_names):
                    mistake = str(rejection)
            if call.id is not None and all(isinstance(item, str) for item in content):
                results.append(ToolReturnPart(call.name, describe(content), call.id))
                continue
            # Chat Completions takes no image in a tool's result, and Gemini no video.
            if call.id is not None:
                results.append(ToolReturnPart(call.name, "The result is in the next message.", call.id))
            follow_up += [f"Result of `{call.name}`:", *content]
        if mistake is not None:
            self._count_reask("invalid", mistake)
        if self._toolset.calls_left <= 0 and any(call.name in self._toolset.tool_names for call in calls):
            follow_up.append(_ANSWER_NOW)
        self._extend(response, results, follow_up)
        return None

    def _discard_reply(self, kind: ErrorKind, reason: str, request: str) -> None:
        self._count_reask(kind, reason)
        # Send a placeholder: half a reply wastes tokens, but many chat templates need roles to alternate.
        self._extend(ModelResponse([TextPart(f"[{kind} reply]")]), [], [f"{reason} {request}"])

    def _count_reask(self, kind: ErrorKind, reason: str) -> None:
        self._reasks += 1
        if self._reasks > self._max_reasks:
            tries = f"{self._reasks} tries" if self._reasks > 1 else "1 try"
            advice = f" {CONTEXT_ADVICE}" if kind == "truncated" else ""
            raise ModelError(kind, f"The model gave no usable answer in {tries}. {reason}{advice}")

    def _extend(
        self, response: ModelResponse, results: list[ToolReturnPart], follow_up: list[Content]
    ) -> None:
        self.messages += [response, ModelRequest([*results, _user(follow_up)] if follow_up else results)]
        new = [*(f"[{result.tool_name}] {result.content}" for result in results), *follow_up]
        self._content += [readable(response), *new]
        self.newest, self._new = describe(new), new
        self._own_characters += _characters(new)
        self._has_thinking |= any(isinstance(part, ThinkingPart) for part in response.parts)


def _characters(content: Sequence[Content]) -> int:
    """A run of spaces counts once, as it makes about one token."""
    return sum(len(" ".join(item.split())) for item in content if isinstance(item, str))


def _user(content: Sequence[Content]) -> UserPromptPart:
    if all(isinstance(item, str) for item in content):
        return UserPromptPart(describe(content))  # text-only servers may not take a list of parts
    return UserPromptPart([_encode(item) for item in content if item != ""])


def _encode(item: Content) -> str | BinaryContent:
    if isinstance(item, str):
        return item
    if isinstance(item, Image):
        return BinaryContent(item.path.read_bytes(), media_type=item.media_type)
    offsets = {"start_offset": item.start, "end_offset": item.end}
    sampling = {"fps": item.fps} | {name: f"{at:.3f}s" for name, at in offsets.items() if at is not None}
    return BinaryContent(item.path.read_bytes(), media_type="video/mp4", vendor_metadata=sampling)


def readable(response: ModelResponse) -> str:
    """Return a response as text for the store."""
    lines = []
    for part in response.parts:
        if isinstance(part, TextPart):
            lines.append(part.content)
        elif isinstance(part, ThinkingPart) and part.content:
            lines.append(f"[thinking] {part.content}")
        elif isinstance(part, ToolCallPart):
            lines.append(f"[{part.tool_name}] {as_json(part.args)}")
    if response.finish_reason == "content_filter":
        lines.append(f"[blocked: {block_reason(response)}]")
    elif response.finish_reason == "length":
        lines.append("[cut off]")
    elif reason := abnormal_stop(response):
        lines.append(f"[stopped: {reason}]")
    return "\n\n".join(lines).strip() or "[empty]"


def block_reason(response: ModelResponse) -> str:
    details = response.provider_details or {}
    return str(details.get("refusal") or details.get("block_reason") or details.get("finish_reason"))


def abnormal_stop(response: ModelResponse) -> str | None:
    """Return the provider's word for why a reply ended, unless the model itself ended it."""
    if response.finish_reason in ("stop", "tool_call"):
        return None
    return (response.provider_details or {}).get("finish_reason")
