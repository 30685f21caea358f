"""The messages of one conversation, and what to say next after each response.

Nothing here touches the network or the ledger, so a stored response and a live one take the same path.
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
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.usage import RequestUsage

from p2p.llm.content import Content, Image, describe
from p2p.llm.costs import estimate_tokens
from p2p.llm.errors import ErrorKind, ModelError, Rejected
from p2p.llm.functions import Functions, T
from p2p.llm.limits import CONTEXT_ADVICE
from p2p.llm.replies import ANSWER_TOOL, Call, abnormal_stop, block_reason, calls_in, readable

_SHORTEN = "Reply again, and keep both your reasoning and your answer shorter."
_ANSWER_NOW = f"You have used all your tool calls. Give your answer now, with `{ANSWER_TOOL}`."
_CALL_AGAIN = "Call one of the functions on offer, with valid JSON as its arguments."
_REWORD = "Reply again in your own words, and write any code afresh."
# Gemini's reasons for withholding a reply that another try can mend: the kind, the cause, and what to ask.
_MENDABLE: dict[str | None, tuple[ErrorKind, str, str]] = {
    "MALFORMED_FUNCTION_CALL": ("invalid", "The function call was malformed", _CALL_AGAIN),
    "UNEXPECTED_TOOL_CALL": ("invalid", "The function that was called is not on offer", _CALL_AGAIN),
    "TOO_MANY_TOOL_CALLS": ("invalid", "The reply called too many functions", _CALL_AGAIN),
    "RECITATION": ("blocked", "The reply was withheld as too close to a published text", _REWORD),
    "IMAGE_RECITATION": ("blocked", "The reply was withheld as too close to a published image", _REWORD),
    "LANGUAGE": ("blocked", "The reply was in an unsupported language", "Reply again, in English."),
}
_SMALLEST_CONTEXT = 1024  # tokens; a lower count is a gateway's placeholder, or leaves out what was cached


class Conversation(Generic[T]):
    """Leads a model to an answer that passes its checks.

    Attributes:
        messages: What the next request carries.
        newest: The part of that which the model has not seen yet, as readable text.
    """

    def __init__(
        self,
        instructions: str,
        prompt: Sequence[Content],
        functions: Functions[T],
        max_corrections: int,
        text_tools: bool,
    ) -> None:
        self._functions = functions
        self._max_corrections = max_corrections
        self._corrections = 0
        self._text_tools = text_tools
        if text_tools:
            instructions = f"{instructions}\n\n{functions.manual()}"
        self.messages: list[ModelMessage] = [ModelRequest([SystemPromptPart(instructions), _user(prompt)])]
        self._content: list[Content] = [instructions, *prompt]
        self.newest = describe(self._content)
        self._written = _characters(self._content)  # by us: a chat template may drop parts of the replies
        self._last_usage, self._new = RequestUsage(), list(self._content)
        self._thought = False

    @property
    def parameters(self) -> ModelRequestParameters:
        """The tools on offer in the next request."""
        return ModelRequestParameters() if self._text_tools else self._functions.parameters()

    @property
    def content(self) -> list[Content]:
        """Everything in the next request that takes up bytes and tokens."""
        return self._content if self._text_tools else [*self._content, self._functions.manual()]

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
        schemas = 0 if self._text_tools else _characters([self._functions.manual()])
        # Tokenizers take 3 to 4.5 characters to a token of these prompts. The nearer the count is to a
        # context's size, a power of two, the less room for doubt is needed.
        beyond = tokens - 2 ** round(math.log2(tokens))
        if abs(beyond) <= 4 and (self._written + schemas) / tokens > (3 if beyond in (-1, 0) else 5):
            return True
        # A request can shrink when a chat template drops old thinking, or when the tools are used up.
        must_grow = not self._thought and (self._functions.calls_left > 0 or not self._functions.tool_names)
        if must_grow and tokens < self._last_usage.input_tokens:
            return True
        return self._written / tokens > 6  # without the schemas, which some servers drop

    def hear(self, response: ModelResponse) -> T | None:
        """Return the answer in a response, or None after preparing the next request."""
        self._last_usage = response.usage
        stop = abnormal_stop(response)
        if response.finish_reason == "content_filter" and stop not in _MENDABLE:
            what = "prompt" if "block_reason" in (response.provider_details or {}) else "model's reply"
            raise ModelError("blocked", f"The provider blocked the {what}: {block_reason(response)}")
        whole = response.finish_reason not in ("content_filter", "length")
        if whole and (calls := calls_in(response, self._functions.tool_names, self._functions.field_names)):
            return self._serve(response, calls)
        if response.finish_reason == "length":
            self._start_over("truncated", "The reply was cut off at the output limit.", _SHORTEN)
        elif stop in _MENDABLE:
            kind, cause, request = _MENDABLE[stop]
            self._start_over(kind, f"{cause} ({stop}).", request)
        elif stop:
            self._start_over("invalid", f"The provider stopped the reply ({stop}).", "Reply again, in full.")
        elif not (response.text or "").strip():
            self._start_over("empty", "The reply was empty.", _SHORTEN)
        else:
            reason = "The reply held no valid JSON object with the answer's fields."
            self._count_correction("invalid", reason)
            # A server that drops `tools` has never shown the model the schema.
            self._extend(response, [], [reason, self._functions.manual()])
        return None

    def _serve(self, response: ModelResponse, calls: list[Call]) -> T | None:
        results: list[ToolReturnPart] = []
        follow_up: list[Content] = []
        mistake, could_call = None, self._functions.calls_left > 0
        for call in calls:
            try:
                if call.name == ANSWER_TOOL:
                    return self._functions.answer(call.arguments)
                content = self._functions.run(call.name, call.arguments)
            except Rejected as rejection:
                content = [f"Not accepted: {rejection}", "Put this right and reply again, in full."]
                # The model is not to blame for a limit that it only now runs into.
                if not (could_call and call.name in self._functions.tool_names):
                    mistake = str(rejection)
            if call.id is not None and all(isinstance(item, str) for item in content):
                results.append(ToolReturnPart(call.name, describe(content), call.id))
                continue
            # Chat Completions takes no image in a tool's result, and Gemini no video.
            if call.id is not None:
                results.append(ToolReturnPart(call.name, "The result is in the next message.", call.id))
            follow_up += [f"Result of `{call.name}`:", *content]
        if mistake is not None:
            self._count_correction("invalid", mistake)
        if self._functions.calls_left <= 0 and any(call.name in self._functions.tool_names for call in calls):
            follow_up.append(_ANSWER_NOW)
        self._extend(response, results, follow_up)
        return None

    def _start_over(self, kind: ErrorKind, reason: str, request: str) -> None:
        self._count_correction(kind, reason)
        # Half a reply is dear to resend, but many chat templates need the roles to alternate.
        self._extend(ModelResponse([TextPart(f"[{kind} reply]")]), [], [f"{reason} {request}"])

    def _count_correction(self, kind: ErrorKind, reason: str) -> None:
        self._corrections += 1
        if self._corrections > self._max_corrections:
            tries = f"{self._corrections} tries" if self._corrections > 1 else "1 try"
            advice = f" {CONTEXT_ADVICE}" if kind == "truncated" else ""
            raise ModelError(kind, f"The model gave no usable answer in {tries}. {reason}{advice}")

    def _extend(
        self, response: ModelResponse, results: list[ToolReturnPart], follow_up: list[Content]
    ) -> None:
        self.messages += [response, ModelRequest([*results, _user(follow_up)] if follow_up else results)]
        new = [*(f"[{result.tool_name}] {result.content}" for result in results), *follow_up]
        self._content += [readable(response), *new]
        self.newest, self._new = describe(new), new
        self._written += _characters(new)
        self._thought |= any(isinstance(part, ThinkingPart) for part in response.parts)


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
