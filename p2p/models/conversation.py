"""The messages of one conversation, and what to say next after each response.

Nothing here touches the network or the ledger, so a stored response and a live one take the same path.
"""

from collections.abc import Sequence
from typing import Generic

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters

from p2p.models.content import Content, Image, describe
from p2p.models.errors import ErrorKind, ModelError, Rejected
from p2p.models.functions import Functions, T
from p2p.models.replies import ANSWER_TOOL, Call, block_reason, calls_in, readable

_SHORTEN = "Reply again, and keep both your reasoning and your answer shorter."
_ANSWER_NOW = f"You have used all your tool calls. Give your answer now, with `{ANSWER_TOOL}`."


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

    @property
    def parameters(self) -> ModelRequestParameters:
        """The tools on offer in the next request."""
        return ModelRequestParameters() if self._text_tools else self._functions.parameters()

    @property
    def content(self) -> list[Content]:
        """Everything in the next request that takes up bytes and tokens."""
        return self._content if self._text_tools else [*self._content, self._functions.manual()]

    def hear(self, response: ModelResponse) -> T | None:
        """Return the answer in a response, or None after preparing the next request."""
        if response.finish_reason == "content_filter":
            raise ModelError("blocked", f"The provider blocked the model's reply: {block_reason(response)}")
        if response.finish_reason == "length":
            self._start_over("truncated", "The reply was cut off at the output limit.")
        elif not response.tool_calls and not (response.text or "").strip():
            self._start_over("empty", "The reply was empty.")
        elif calls := calls_in(response, self._functions.tool_names, self._functions.field_names):
            return self._serve(response, calls)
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

    def _start_over(self, kind: ErrorKind, reason: str) -> None:
        self._count_correction(kind, reason)
        # Half a reply is dear to resend, but many chat templates need the roles to alternate.
        self._extend(ModelResponse([TextPart(f"[{kind} reply]")]), [], [f"{reason} {_SHORTEN}"])

    def _count_correction(self, kind: ErrorKind, reason: str) -> None:
        self._corrections += 1
        if self._corrections > self._max_corrections:
            tries = f"{self._corrections} tries" if self._corrections > 1 else "1 try"
            raise ModelError(kind, f"The model gave no usable answer in {tries}. {reason}")

    def _extend(
        self, response: ModelResponse, results: list[ToolReturnPart], follow_up: list[Content]
    ) -> None:
        self.messages += [response, ModelRequest([*results, _user(follow_up)] if follow_up else results)]
        new = [*(f"[{result.tool_name}] {result.content}" for result in results), *follow_up]
        self._content += [readable(response), *new]
        self.newest = describe(new)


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
