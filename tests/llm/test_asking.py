"""Which stored conversation a resumed session goes on with."""

from types import SimpleNamespace

import pytest

from p2p.llm.agents.asking import ask
from p2p.llm.errors import ModelError
from tests.llm.conftest import GOOD, Verdict, openai_only
from tests.model_servers import blocked, status


@openai_only
def test_only_a_stored_failure_gives_way_to_a_new_conversation(connect, ledger):
    server, client = connect([status(400, "The prompt was flagged."), blocked(), GOOD])
    session = SimpleNamespace(find=ledger.find, history=ledger)

    def question():
        return ask(
            client, session, "judge", Verdict, lambda _: None, instructions="Be fair.", prompt=["A flip?"]
        )

    for requests in (1, 2):
        with pytest.raises(ModelError):
            question()
        assert len(server.requests) == requests
    assert question() == question() == Verdict(score=0.5)
    assert [call.key for call in ledger.calls] == ["judge/1", "judge/2"]
