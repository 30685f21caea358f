"""The cost cap holds whatever the replies do: run long, get lost, or come side by side."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from p2p.llm.client import ModelClient
from p2p.llm.errors import BudgetSpent, ModelError
from tests.llm.conftest import GOOD, ask, gemini_only, openai_only
from tests.model_servers import Reply, hang, status, truncated

PRICE = {"P2P_MODEL_PRICE": "100,1000"}  # $1 buys under 1,000 tokens of reply


def output_limit(request):
    fields = request | request.get("generationConfig", {})
    return fields.get("max_tokens") or fields.get("max_completion_tokens") or fields.get("maxOutputTokens")


def writes(tokens, cut=None):
    """A model that needs this many tokens for its answer."""

    def reply(request):
        limit = output_limit(request) or tokens
        return replace(GOOD if limit >= tokens else cut or truncated(), tokens=(100, min(tokens, limit)))

    return reply


def test_a_long_reply_stops_at_the_cap_and_a_higher_cap_asks_the_same_again(connect, ledger):
    before, client = connect(writes(5000), name="homemade", env=PRICE, max_cost=1)
    with pytest.raises(BudgetSpent):
        ask(client)
    assert 0.9 < ledger.spent() <= 1
    after, client = connect(writes(5000), name="homemade", env=PRICE, max_cost=10)
    assert ask(client, max_reasks=0).score == 0.5
    assert (len(before.requests), len(after.requests)) == (1, 1)
    assert ledger.calls[1].prompt == ledger.calls[0].prompt


@gemini_only
def test_a_function_call_that_the_cap_cut_is_not_blamed_on_the_model(connect):
    script = writes(5000, cut=Reply(reason="MALFORMED_FUNCTION_CALL"))
    with pytest.raises(BudgetSpent):
        ask(connect(script, name="homemade", env=PRICE, max_cost=1)[1], max_reasks=0)


def test_a_reply_has_no_limit_without_a_cap(connect):
    server, client = connect([GOOD])
    ask(client)
    assert output_limit(server.requests[0]) is None


def test_replies_that_time_out_use_up_the_cap(connect, ledger):
    env = PRICE | {"P2P_MODEL_TIMEOUT": "0.5"}
    server, client = connect(lambda _: hang(), name="homemade", env=env, max_cost=40)
    with pytest.raises(BudgetSpent):
        ask(client)
    assert len(ledger.calls) == 2
    assert sum(map(output_limit, server.requests)) / 1000 <= ledger.spent() <= 40


@pytest.mark.parametrize("lost", [status(504), status(502)])
def test_a_reply_lost_at_a_gateway_is_paid_for_and_never_replayed(connect, ledger, lost):
    server, client = connect([lost, lost, GOOD])
    assert ask(client) == ask(client)
    assert len(server.requests) == 3
    assert [call.cost_usd > 0 for call in ledger.calls] == [True] * 3


def test_a_reply_that_cannot_be_read_is_paid_for(connect, ledger):
    _, client = connect(
        [Reply(body={"choices": [{"message": 1}], "candidates": [{"content": {"parts": [{"text": {}}]}}]})]
    )
    with pytest.raises(ModelError):
        ask(client)
    assert ledger.spent() > 0


@openai_only
def test_a_completion_with_no_choices_costs_what_it_reports(connect, ledger):
    usage = {"prompt_tokens": 100, "completion_tokens": 700, "total_tokens": 800}
    body = {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [], "usage": usage}
    ask(connect([Reply(body=body), GOOD], name="homemade", env=PRICE)[1])
    assert ledger.calls[0].cost_usd == pytest.approx(0.71)


@openai_only
def test_clients_that_ask_at_once_share_the_cap(connect, ledger):
    def slowly(request):
        time.sleep(0.3)
        return writes(400)(request)

    _, first = connect(slowly, name="homemade", env=PRICE, max_cost=1)
    clients = [first, first, ModelClient(first.model, ledger, 1), ModelClient(first.model, ledger, 1)]
    with ThreadPoolExecutor(4) as pool:
        asked = [pool.submit(ask, client, key=str(number)) for number, client in enumerate(clients)]
    assert sorted(type(one.exception()).__name__ for one in asked) == ["BudgetSpent"] * 2 + ["NoneType"] * 2
    assert ledger.spent() <= 1


@openai_only
@pytest.mark.parametrize(
    ("name", "field"), [("gpt-5.5", "max_completion_tokens"), ("homemade", "max_tokens")]
)
def test_the_limit_goes_in_the_field_that_the_server_reads(connect, name, field):
    server, client = connect([GOOD], name=name, env=PRICE, max_cost=1)
    ask(client)
    assert [key for key in server.requests[0] if key.startswith("max_")] == [field]


@openai_only
@pytest.mark.parametrize(
    "refusal",
    [
        status(400, "max_tokens is too large: this model supports at most 8192 completion tokens"),
        status(
            400,
            "This model's maximum context length is 9000 tokens (8900 in the completion)",
        ),
        status(429, "Request too large for m on tokens per min (TPM): Limit 9000, Requested 16500."),
    ],
)
def test_a_limit_that_the_server_refuses_is_adapted_once(connect, ledger, refusal):
    def script(request):
        if "max_tokens" in request:
            return status(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return refusal if output_limit(request) > 8192 else GOOD

    server, client = connect(script, name="homemade", env=PRICE, max_cost=1000)
    ask(client)
    tries = len(server.requests)
    ask(client, key="next")
    assert [output_limit(request) for request in server.requests[tries - 1 :]] == [8192, 8192]
    assert len(ledger.calls) == 2
