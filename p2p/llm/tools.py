"""What a model may call (the caller's tools, and one that takes the answer), and the calls in its reply.

pydantic-ai's `Tool` makes the schemas and validators. Its `Agent` has no mode for a server without function
calling (`PromptedOutput` covers the answer, not tools), and does not run a call that comes back as text.
"""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from string import Template
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_ai import JsonSchemaTransformer
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import Tool, ToolDefinition

from p2p.llm.content import Content
from p2p.llm.errors import Rejected

T = TypeVar("T", bound=BaseModel)
ToolFunction = Callable[..., Content | Sequence[Content]]

ANSWER_TOOL = "final_answer"
_DECODER = json.JSONDecoder(strict=False)  # models put raw line breaks in strings that hold code
_TEXT_TOOLS = Template(files("p2p.llm").joinpath("text_tools.md").read_text(encoding="utf-8"))
_BOUNDS = {
    "minItems": "At least {} item(s).",
    "maxItems": "At most {} item(s).",
    "uniqueItems": "No item twice.",
    "minProperties": "At least {} key(s).",
    "maxProperties": "At most {} key(s).",
    "minLength": "At least {} character(s).",
    "maxLength": "At most {} character(s).",
    "pattern": "Must match {}",
    "minimum": "At least {}.",
    "maximum": "At most {}.",
    "exclusiveMinimum": "More than {}.",
    "exclusiveMaximum": "Less than {}.",
    "multipleOf": "A multiple of {}.",
}


class _BoundsInWords(JsonSchemaTransformer):
    """Moves a schema's bounds into its descriptions.

    Gemini, also behind a Chat Completions gateway, compiles bounds into a grammar and refuses the request if
    that grows too large. Replies are validated here, so the model only has to read them.
    """

    def transform(self, schema: dict[str, Any]) -> dict[str, Any]:
        if bounds := [words.format(schema.pop(name)) for name, words in _BOUNDS.items() if name in schema]:
            schema["description"] = " ".join([schema.get("description", ""), *bounds]).strip()
        return schema


class Toolset(Generic[T]):
    """The tools of one conversation: describes them, validates and runs calls, and counts those left."""

    def __init__(
        self,
        output: type[T],
        check: Callable[[T], None] | None,
        tools: Sequence[ToolFunction],
        max_tool_calls: int,
    ) -> None:
        self._output = output
        self._check = check
        described = [Tool(tool, takes_ctx=False, docstring_format="google") for tool in tools]
        self._tools = {tool.name: tool.function_schema for tool in described}
        schema = output.model_json_schema()
        self._answer = ToolDefinition(
            name=ANSWER_TOOL,
            description="Give your answer.",
            parameters_json_schema=_BoundsInWords(schema).walk(),
            kind="output",
        )
        self.tool_names = set(self._tools)
        self.field_names = {*output.model_fields, *schema.get("properties", ())}
        self.calls_left = max_tool_calls

    def parameters(self) -> ModelRequestParameters:
        """Return what is on offer, for a server with function calling."""
        return ModelRequestParameters(
            function_tools=self._offered(),
            output_tools=[self._answer],
            output_mode="tool",
            allow_text_output=False,
        )

    def as_text(self) -> str:
        """Return what is on offer as text, for a server without function calling."""
        entries = [
            f"`{tool.name}`: {tool.description or ''}\n{json.dumps(tool.parameters_json_schema)}"
            for tool in (*self._offered(), self._answer)
        ]
        return _TEXT_TOOLS.substitute(answer=ANSWER_TOOL, functions="\n\n".join(entries)).strip()

    def answer(self, arguments: str) -> T:
        """Return the answer, or raise `Rejected` if it fails its schema or the caller's check."""
        try:
            answer = self._output.model_validate_json(arguments)
        except ValidationError as error:
            raise Rejected(_problems(error)) from error
        if self._check is not None:
            self._check(answer)
        return answer

    def run(self, name: str, arguments: str) -> list[Content]:
        """Return a tool's result or its objection, or raise `Rejected` if the tool is not on offer.

        A call that a tool objects to uses up a tool call, so it does not count as a re-ask too.
        """
        offered = [tool.name for tool in self._offered()]
        if name not in offered:
            raise Rejected(f"`{name}` cannot be called. Call one of: {', '.join([*offered, ANSWER_TOOL])}.")
        self.calls_left -= 1
        tool = self._tools[name]
        try:
            validated = tool.validator.validate_json(arguments)
        except ValidationError as error:
            return [f"Error: {_problems(error)}"]
        try:
            result = tool.function(**validated)
        except Rejected as rejection:
            return [f"Error: {rejection}"]
        return [result] if isinstance(result, Content) else list(result)

    def _offered(self) -> list[ToolDefinition]:
        return [
            ToolDefinition(
                name=name,
                description=tool.description,
                parameters_json_schema=_BoundsInWords(tool.json_schema).walk(),
            )
            for name, tool in self._tools.items()
            if self.calls_left > 0
        ]


def _problems(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'arguments'}: {problem['msg']}" for problem in error.errors()
    )


@dataclass(frozen=True)
class ToolCall:
    """A tool call or, under the name `ANSWER_TOOL`, an answer."""

    name: str
    arguments: str
    """JSON, if the model wrote it well."""
    id: str | None = None
    """None for a call written as text, whose result must go back as text too."""


def calls_in(response: ModelResponse, tools: Collection[str], fields: Collection[str]) -> list[ToolCall]:
    """Return the calls in a response, given the names of the tools and of the answer's fields."""
    if response.tool_calls:
        return [
            ToolCall(part.tool_name, as_json(part.args), part.tool_call_id) for part in response.tool_calls
        ]
    text = response.text or ""
    objects = list(_json_objects(text))
    if calls := [call for found in objects if (call := _as_call(found, {*tools, ANSWER_TOOL}))]:
        return calls
    # A stray `{}` in prose would pass for an answer whose fields all have defaults.
    answers = [found for found in objects if found.keys() & fields or text.strip() == "{}"]
    return [ToolCall(ANSWER_TOOL, json.dumps(answers[-1]))] if answers else []


def as_json(arguments: Any) -> str:
    if isinstance(arguments, str) and arguments.strip():
        try:
            arguments = _DECODER.decode(arguments)
        except json.JSONDecodeError:
            return arguments  # validation tells the model where it is broken
    return json.dumps(arguments or {})


def _as_call(found: dict[str, Any], names: Collection[str]) -> ToolCall | None:
    if isinstance(found.get("function"), dict):
        found = found["function"]
    name = found.get("name")
    if not isinstance(name, str) or name not in names:
        return None
    return ToolCall(name, as_json(found.get("arguments", found.get("parameters"))))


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
