"""From a reply to a validated answer, with a bounded number of re-asks."""

import json
from dataclasses import replace
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, ValidationError

from p2p.judges.criteria import Criteria
from p2p.llm.errors import ModelError, Rejected
from tests.llm.conftest import GOOD, Verdict, ask, gemini_only, openai_only
from tests.model_servers import Reply, answer, blocked, empty, text, truncated


def test_an_answer_comes_back_typed(connect):
    server, client = connect([answer({"score": 0.5, "reason": "half a turn"})])
    assert ask(client) == Verdict(score=0.5, reason="half a turn")
    sent = json.dumps(server.requests)
    assert all(part in sent for part in ("Be fair.", "A flip?", "final_answer", "score"))
    assert server.paths[0].endswith(("/v1/chat/completions", "/gemini-4-hydrogen:generateContent"))


@openai_only
@pytest.mark.parametrize(
    "reply",
    [
        '{"score": 0.5}',
        'Use {braces} or {} like so:\n```json\n{"score": 0.5}\n```\nDone {"note": 1}.',
        '<think>Perhaps {"score": 0.1}</think>{"score": 0.5}',
        '{"score": 0.5, "reason": "a raw\nline break, ``` and }"}',
        '<tool_call>\n{"name": "final_answer", "arguments": {"score": 0.5}}\n</tool_call>',
        '[{"name": "final_answer", "parameters": {"score": 0.5}}]',
        '{"type": "function", "function": {"name": "final_answer", "arguments": "{\\"score\\": 0.5}"}}',
    ],
)
def test_a_valid_answer_given_as_text_is_accepted(connect, reply):
    _, client = connect([text(reply)])
    assert ask(client).score == 0.5


@pytest.mark.parametrize(
    ("reply", "feedback"),
    [
        (answer({"score": 7}), "score: Input should be less than or equal to 1"),
        (text('{"score": "high"}'), "score: Input should be a valid number"),
        (text("It flips."), "JSON Schema"),
        (text('{"reason": {"score": 1}, oops'), "no valid JSON"),
        (truncated(), "shorter"),
        (Reply(calls=GOOD.calls, finish="truncated"), "cut off"),
        (empty(), "was empty"),
        (text(" \n"), "was empty"),
    ],
)
def test_a_bad_reply_goes_back_with_the_reason(connect, ledger, reply, feedback):
    server, client = connect([reply, GOOD])
    assert ask(client).score == 0.5
    assert feedback in json.dumps(server.requests[1])
    assert feedback in ledger.calls[1].prompt


@pytest.mark.parametrize(
    ("reply", "kind", "reason"),
    [
        (answer({}), "invalid", "score: Field required"),
        (truncated(), "truncated", "cut"),
        (empty(), "empty", ""),
    ],
)
def test_reasks_are_bounded_and_all_recorded(connect, ledger, reply, kind, reason):
    server, client = connect(lambda _: reply)
    with pytest.raises(ModelError, match=f"3 tries.*{reason}") as raised:
        ask(client, max_reasks=2)
    assert raised.value.kind == kind
    assert len(server.requests) == len(ledger.calls) == 3


def test_a_blocked_reply_is_recorded_and_not_asked_again(connect, ledger):
    _, client = connect([blocked(), GOOD])
    with pytest.raises(ModelError, match=r"SAFETY|content_filter") as raised:
        ask(client)
    assert raised.value.kind == "blocked"
    assert [call.cost_usd > 0 for call in ledger.calls] == [True]


@gemini_only
def test_a_blocked_prompt_names_its_reason(connect):
    _, client = connect([Reply(body={"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}})])
    with pytest.raises(ModelError, match="PROHIBITED_CONTENT") as raised:
        ask(client)
    assert raised.value.kind == "blocked"


@gemini_only
@pytest.mark.parametrize(
    ("reason", "kind", "feedback"),
    [
        ("MALFORMED_FUNCTION_CALL", "invalid", "valid JSON"),
        ("UNEXPECTED_TOOL_CALL", "invalid", "on offer"),
        ("RECITATION", "blocked", "own words"),
        ("LANGUAGE", "blocked", "English"),
        ("OTHER", "invalid", "again"),
    ],
)
def test_a_reply_that_gemini_withheld_is_asked_again_with_the_cause(connect, ledger, reason, kind, feedback):
    server, client = connect([Reply(reason=reason), GOOD, Reply(reason=reason)])
    assert ask(client).score == 0.5
    assert feedback in json.dumps(server.requests[1])
    assert reason in ledger.calls[0].reply
    with pytest.raises(ModelError, match=reason) as raised:
        ask(client, key="other", max_reasks=0)
    assert raised.value.kind == kind


def keywords(schema):
    if isinstance(schema, dict):
        return set(schema).union(*map(keywords, schema.values()))
    return set().union(*map(keywords, schema)) if isinstance(schema, list) else set()


def test_bounds_are_sent_in_words_and_enforced_here(connect):
    class Plan(BaseModel):
        criteria: Criteria | None = None
        pattern: list[Annotated[int, Field(lt=917)]] = Field(max_length=2)

    def look(second: Annotated[float, Field(le=733)], span: tuple[float, float]) -> str:
        """Look at the video."""
        return "seen"

    server, client = connect([answer({"pattern": [1, 2, 3]}), answer({"pattern": [1]})])
    assert ask(client, output=Plan, tools=[look], max_tool_calls=1).pattern == [1]
    tools = server.requests[0]["tools"]
    assert not keywords(tools) & {
        "maxItems",
        "minItems",
        "maxLength",
        "minLength",
        "maximum",
        "exclusiveMinimum",
    }
    sent = json.dumps(tools)
    assert sent.count('"pattern":') == 1  # the field of that name
    assert all(limit in sent for limit in ("917", "733", "a-z0-9_", "At most 2 "))


def counted(reply, tokens):
    return replace(reply, tokens=(tokens, 200))


@openai_only
@pytest.mark.parametrize(("words", "tokens"), [(20_000, 4096), (3500, 4096), (3500, 2050), (9000, 3000)])
def test_a_prompt_that_the_server_cut_is_paid_for_but_not_used(connect, ledger, words, tokens):
    prompt = ["step " * words]
    _, client = connect([counted(answer({"score": 0}), tokens), counted(GOOD, words + 200)])
    with pytest.raises(ModelError, match="OLLAMA_CONTEXT_LENGTH") as raised:
        ask(client, prompt=prompt)
    assert (raised.value.kind, ledger.spent() > 0) == ("too_large", True)
    assert ask(client, prompt=prompt).score == 0.5


@openai_only
def test_a_conversation_that_shrinks_has_lost_its_first_message(connect):
    _, client = connect([counted(answer({}), 3900), counted(GOOD, 3300)])
    with pytest.raises(ModelError, match="cut the prompt"):
        ask(client, prompt=["step " * 3000])


@openai_only
def test_whitespace_and_dropped_thinking_are_not_taken_for_a_cut(connect):
    thinking = text(f"<think>{'hmm ' * 20_000}</think>Not yet.")
    _, client = connect([counted(thinking, 2048), counted(GOOD, 2000)])
    assert ask(client, prompt=[f"step{' ' * 20}" * 1000]).score == 0.5


def test_a_response_with_no_candidate_counts_as_empty(connect, ledger):
    body = {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [],
        "candidates": [],
    }
    _, client = connect([Reply(body=body), GOOD])
    assert ask(client).score == 0.5
    assert ledger.calls[0].reply == "[empty]"


def test_a_rejection_from_the_check_goes_back(connect):
    def check(verdict):
        if verdict.score > 0.6:
            raise Rejected("It lands on its back.")

    server, client = connect([answer({"score": 1}), GOOD])
    assert ask(client, check=check).score == 0.5
    assert "It lands on its back." in json.dumps(server.requests[1])


@openai_only
def test_a_crash_in_the_check_is_not_taken_for_a_bad_reply(connect, ledger):
    _, client = connect([GOOD, GOOD])
    with pytest.raises(ValidationError):
        ask(client, check=lambda _: Verdict(score=9))
    assert len(ledger.calls) == 1
