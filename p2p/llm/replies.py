"""Find what a reply asks for, whether the server parsed it into tool calls or left it as text."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart

ANSWER_TOOL = "final_answer"
_DECODER = json.JSONDecoder(strict=False)  # models put raw line breaks in strings that hold code


@dataclass(frozen=True)
class Call:
    """A tool call or, under the name `ANSWER_TOOL`, an answer."""

    name: str
    arguments: str
    """JSON, if the model wrote it well."""
    id: str | None = None
    """None for a call written as text, whose result must go back as text too."""


def calls_in(response: ModelResponse, tools: Collection[str], fields: Collection[str]) -> list[Call]:
    """Return the calls in a response, given the names of the tools and of the answer's fields."""
    if response.tool_calls:
        return [Call(part.tool_name, _as_json(part.args), part.tool_call_id) for part in response.tool_calls]
    text = response.text or ""
    objects = list(_json_objects(text))
    if calls := [call for found in objects if (call := _as_call(found, {*tools, ANSWER_TOOL}))]:
        return calls
    # A stray `{}` in prose would pass for an answer whose fields all have defaults.
    answers = [found for found in objects if found.keys() & fields or text.strip() == "{}"]
    return [Call(ANSWER_TOOL, json.dumps(answers[-1]))] if answers else []


def readable(response: ModelResponse) -> str:
    """Return a response as text for the store."""
    lines = []
    for part in response.parts:
        if isinstance(part, TextPart):
            lines.append(part.content)
        elif isinstance(part, ThinkingPart) and part.content:
            lines.append(f"[thinking] {part.content}")
        elif isinstance(part, ToolCallPart):
            lines.append(f"[{part.tool_name}] {_as_json(part.args)}")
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


def _as_json(arguments: Any) -> str:
    if isinstance(arguments, str) and arguments.strip():
        try:
            arguments = _DECODER.decode(arguments)
        except json.JSONDecodeError:
            return arguments  # validation tells the model where it is broken
    return json.dumps(arguments or {})


def _as_call(found: dict[str, Any], names: Collection[str]) -> Call | None:
    if isinstance(found.get("function"), dict):
        found = found["function"]
    name = found.get("name")
    if not isinstance(name, str) or name not in names:
        return None
    return Call(name, _as_json(found.get("arguments", found.get("parameters"))))


def _json_objects(text: str) -> Iterator[dict[str, Any]]:
    """Yield the outermost JSON objects in text, whatever prose, fences or tags surround them."""
    position = 0
    while (start := text.find("{", position)) >= 0:
        try:
            found, position = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # Skip what did parse, so that a piece of a broken object is not taken for the whole.
            position = max(error.pos, start + 1)
        else:
            yield found
