"""What is stored, what it costs, and that nothing is paid for twice."""

import json
from types import SimpleNamespace

import pytest

from p2p.llm.agents import prompts
from p2p.llm.content import Video
from p2p.llm.errors import BudgetSpent, ModelError, ModelSetupError
from tests.llm.conftest import GOOD, Verdict, ask, gemini_only, openai_only
from tests.model_servers import INPUT_TOKENS, OUTPUT_TOKENS, SIGNATURE, answer, blocked, call, status

DOLLAR_PER_THOUSAND = {"P2P_MODEL_PRICE": "1000, 2000"}


def count() -> str:
    """Count the turns."""
    return "one turn"


def test_each_request_is_stored_with_what_was_new_in_it(connect, ledger):
    _, client = connect([call("count"), GOOD])
    ask(client, tools=[count], max_tool_calls=2)
    first, second = ledger.calls
    assert (first.key, first.index, first.purpose, first.model) == ("k", 0, "judge", client.model)
    assert first.prompt == "Be fair.\n\nA flip?"
    assert (first.input_tokens, first.output_tokens) == (INPUT_TOKENS, OUTPUT_TOKENS)
    assert first.cost_usd > 0
    assert first.seconds > 0
    assert (second.index, second.prompt, second.reply) == (
        1,
        "[count] one turn",
        '[final_answer] {"score": 0.5}',
    )


def test_a_finished_conversation_replays_by_key_without_the_network_or_the_budget(connect, ledger):
    first = ask(connect([answer({}), GOOD])[1])
    server, client = connect([GOOD], max_cost=0)
    assert ask(client, prompt=["Worded differently"]) == first
    assert (len(server.requests), len(ledger.calls)) == (0, 2)


def test_an_interrupted_conversation_goes_on_where_it_stopped(connect, ledger):
    before, client = connect([call("count"), status(400)])
    with pytest.raises(ModelError):
        ask(client, tools=[count], max_tool_calls=2)
    after, client = connect([GOOD])
    assert ask(client, tools=[count], max_tool_calls=2).score == 0.5
    assert after.requests == before.requests[1:]
    assert len(ledger.calls) == 2
    if client.model.startswith("gemini"):
        assert SIGNATURE in json.dumps(after.requests[0])


@openai_only
def test_a_failure_replays_too_and_a_new_key_asks_afresh(connect):
    server, client = connect([blocked(), GOOD])
    for _ in range(2):
        with pytest.raises(ModelError):
            ask(client)
    assert len(server.requests) == 1
    assert ask(client, key="again").score == 0.5


@gemini_only
def test_a_known_price_is_not_overridden(connect, ledger):
    ask(connect([GOOD], env=DOLLAR_PER_THOUSAND)[1])
    assert 0 < ledger.calls[0].cost_usd < 0.1


def test_an_unknown_price_is_not_zero_and_cannot_be_capped(connect, ledger):
    _, client = connect([GOOD], name="homemade")
    ask(client)
    assert ledger.calls[0].cost_usd is None
    with pytest.raises(ModelSetupError, match="P2P_MODEL_PRICE"):
        connect([GOOD], name="homemade", max_cost=1)


def test_the_cap_stops_a_request_before_it_is_sent(connect, ledger):
    server, client = connect([answer({}), GOOD], name="homemade", env=DOLLAR_PER_THOUSAND, max_cost=1.45)
    with pytest.raises(BudgetSpent, match=r"\$1\.4000 is spent"):
        ask(client)
    assert len(server.requests) == 1
    assert ledger.spent() == pytest.approx(1.0 + 0.4)


def test_the_cap_bites_on_a_server_that_reports_no_usage(connect, ledger):
    _, client = connect(lambda _: GOOD, name="homemade", usage=False, env=DOLLAR_PER_THOUSAND, max_cost=1)
    with pytest.raises(BudgetSpent):
        for number in range(20):
            ask(client, key=str(number))
    assert (ledger.calls[0].input_tokens, ledger.calls[0].output_tokens) == (None, None)
    assert 0.5 < ledger.spent() <= 1


@gemini_only
def test_the_estimate_counts_the_frames_of_video_that_are_shown(connect, clip):
    _, client = connect([GOOD], name="homemade", env=DOLLAR_PER_THOUSAND, max_cost=5)
    with pytest.raises(BudgetSpent):
        ask(client, prompt=[Video(clip, fps=24)])
    ask(client, prompt=[Video(clip, fps=24, start=1.5)])


@openai_only
def test_only_a_stored_failure_gives_way_to_a_new_conversation(connect, ledger):
    server, client = connect([status(400, "The prompt was flagged."), blocked(), GOOD])
    session = SimpleNamespace(find=ledger.find, history=ledger)

    def question():
        return prompts.ask(
            client, session, "judge", Verdict, lambda _: None, instructions="Be fair.", prompt=["A flip?"]
        )

    for requests in (1, 2):
        with pytest.raises(ModelError):
            question()
        assert len(server.requests) == requests
    assert question() == question() == Verdict(score=0.5)
    assert [call.key for call in ledger.calls] == ["judge/1", "judge/2"]
