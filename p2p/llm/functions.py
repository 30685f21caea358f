"""What a model may call in a conversation: the caller's tools, and one function that takes the answer."""

import json
from collections.abc import Callable, Sequence
from importlib.resources import files
from string import Template
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_ai import JsonSchemaTransformer
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import Tool, ToolDefinition

from p2p.llm.content import Content
from p2p.llm.errors import Rejected
from p2p.llm.replies import ANSWER_TOOL

T = TypeVar("T", bound=BaseModel)
ToolFunction = Callable[..., Content | Sequence[Content]]

_MANUAL = Template(files("p2p.llm").joinpath("text_tools.md").read_text(encoding="utf-8"))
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


class Functions(Generic[T]):
    """Describes the functions to the model, validates its arguments, and counts its tool calls."""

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

    def manual(self) -> str:
        """Return what is on offer as text, for a server without function calling."""
        entries = [
            f"`{tool.name}`: {tool.description or ''}\n{json.dumps(tool.parameters_json_schema)}"
            for tool in (*self._offered(), self._answer)
        ]
        return _MANUAL.substitute(answer=ANSWER_TOOL, functions="\n\n".join(entries)).strip()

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

        A call that a tool objects to uses up a tool call, so it need not use up a correction as well.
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
