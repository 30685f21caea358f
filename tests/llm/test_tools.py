"""Tool rounds, with and without function calling on the server."""

import base64
import json
import threading

import pytest

from p2p.llm.errors import ModelError, Rejected
from tests.llm.conftest import GOOD, ask, openai_only
from tests.model_servers import Reply, call, text


def height(second: float, body: str = "torso") -> str:
    """Measure a height.

    Args:
        second: Time into the episode.
        body: The body's name.
    """
    if body != "torso":
        raise Rejected(f"Unknown body {body}.")
    return f"{body} is {second * 2} m up"


def test_a_tool_is_described_from_its_docstring_and_its_result_goes_back(connect, ledger):
    server, client = connect([call("height", second=2), GOOD])
    assert ask(client, tools=[height], max_tool_calls=2).score == 0.5
    described = json.dumps(server.requests[0]["tools"])
    assert "Measure a height." in described
    assert "Time into the episode." in described
    assert "torso is 4.0 m up" in json.dumps(server.requests[1])
    assert ledger.calls[0].reply == '[height] {"second": 2}'


def test_an_image_from_a_tool_reaches_the_model(connect, ledger, image):
    def look():
        """Show a frame."""
        return ["At 1 s:", image]

    server, client = connect([call("look"), GOOD])
    ask(client, tools=[look], max_tool_calls=1)
    sent = json.dumps(server.requests[1])
    data = image.path.read_bytes()
    assert base64.b64encode(data).decode() in sent or base64.urlsafe_b64encode(data).decode() in sent
    assert str(image.path) in ledger.calls[1].prompt


@openai_only
@pytest.mark.parametrize(
    ("arguments", "feedback"),
    [({"second": "soon"}, "second: Input should be"), ({"second": 1, "body": "tail"}, "Unknown body tail.")],
)
def test_a_bad_tool_call_goes_back_without_using_a_reask(connect, arguments, feedback):
    server, client = connect([call("height", **arguments), GOOD])
    ask(client, tools=[height], max_tool_calls=2, max_reasks=0)
    assert feedback in json.dumps(server.requests[1])


@openai_only
def test_an_unknown_tool_is_answered_with_the_known_ones(connect):
    server, client = connect([call("weight"), GOOD])
    ask(client, tools=[height], max_tool_calls=1)
    assert "Call one of: height, final_answer" in json.dumps(server.requests[1])


def test_the_model_is_told_to_answer_when_its_tool_calls_are_used_up(connect):
    three = Reply(calls=tuple(("height", {"second": second}) for second in (1, 2, 3)))
    server, client = connect([three, GOOD])
    assert ask(client, tools=[height], max_tool_calls=2, max_reasks=0).score == 0.5
    sent = json.dumps(server.requests[1])
    assert "4.0 m up" in sent
    assert "6.0 m up" not in sent
    assert "Give your answer now" in sent
    assert "height" not in json.dumps(server.requests[1]["tools"])


@openai_only
def test_a_model_that_never_stops_calling_tools_is_stopped(connect):
    server, client = connect(lambda _: call("height", second=1))
    with pytest.raises(ModelError) as raised:
        ask(client, tools=[height], max_tool_calls=2, max_reasks=1)
    assert raised.value.kind == "invalid"
    assert len(server.requests) == 4


@openai_only
def test_a_tool_call_written_as_text_is_run(connect):
    server, client = connect([text('```json\n{"name": "height", "arguments": {"second": 2}}\n```'), GOOD])
    ask(client, tools=[height], max_tool_calls=2)
    result = server.requests[1]["messages"][-1]
    assert result["role"] == "user"
    assert "4.0 m up" in result["content"]


@openai_only
@pytest.mark.parametrize(("name", "env"), [("gpt-6.2-sol", {}), ("llava", {"P2P_MODEL_TEXT_TOOLS": "1"})])
def test_a_model_without_function_calling_gets_its_tools_in_the_prompt(connect, name, env):
    server, client = connect([call("height", second=2), GOOD], name=name, env=env)
    assert ask(client, tools=[height], max_tool_calls=2).score == 0.5
    assert not any("tools" in request for request in server.requests)
    assert "Time into the episode." in server.requests[0]["messages"][0]["content"]
    assert "4.0 m up" in server.requests[1]["messages"][-1]["content"]


@openai_only
def test_a_tool_runs_on_the_calling_thread_and_its_crash_propagates(connect):
    def broken():
        """Fail."""
        raise OSError(threading.get_ident())

    _, client = connect([call("broken")])
    with pytest.raises(OSError, match=str(threading.get_ident())):
        ask(client, tools=[broken], max_tool_calls=1)
