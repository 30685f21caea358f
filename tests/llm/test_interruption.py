"""Stopping a request part-way, and asking from threads and event loops."""

import asyncio
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.llm.conftest import GOOD, ask, openai_only
from tests.model_servers import hang, status


class TimeIsUp(TimeoutError):
    """A TimeoutError, to show that it is not taken for the request's own."""


def test_the_stop_check_comes_before_a_live_request_but_not_a_replay(connect):
    def check_stop():
        raise TimeIsUp

    ask(connect([GOOD])[1])
    server, client = connect([GOOD], check_stop=check_stop)
    assert ask(client).score == 0.5
    with pytest.raises(TimeIsUp):
        ask(client, key="new")
    assert not server.requests


@pytest.mark.parametrize("reply", [hang(), status(429, retry_after=60)], ids=["request", "back-off"])
def test_the_stop_check_ends_a_wait(connect, ledger, reply):
    def check_stop():
        if server.requests:
            raise TimeIsUp

    server, client = connect([reply], check_stop=check_stop)
    started = time.monotonic()
    with pytest.raises(TimeIsUp):
        ask(client)
    assert time.monotonic() - started < 10
    assert [call.cost_usd > 0 for call in ledger.calls] == [True] * (reply.finish == "hang")
    assert ask(connect([GOOD])[1]).score == 0.5


@openai_only
def test_a_response_that_lands_during_the_interruption_is_kept(connect, ledger):
    release = threading.Event()

    def check_stop():
        if server.requests:
            release.set()
            time.sleep(1)
            raise TimeIsUp

    server, client = connect(lambda _: release.wait() and GOOD, check_stop=check_stop)
    with pytest.raises(TimeIsUp):
        ask(client)
    assert len(ledger.calls) == 1


def test_ctrl_c_ends_a_request_promptly(connect):
    caller = threading.get_ident()

    def interrupt(_):
        signal.pthread_kill(caller, signal.SIGINT)
        return hang()

    _, client = connect(interrupt)
    # A shell starts background jobs with SIGINT ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    started = time.monotonic()
    try:
        with pytest.raises(KeyboardInterrupt):
            ask(client)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - started < 10


def test_asking_works_inside_a_running_event_loop(connect):
    async def notebook_cell():
        return ask(connect([GOOD])[1])

    assert asyncio.run(notebook_cell()).score == 0.5


def test_threads_share_a_client_and_wait_together(connect, ledger):
    together = threading.Barrier(3, timeout=20)

    def reply(_):
        together.wait()
        return GOOD

    _, client = connect(reply)
    with ThreadPoolExecutor(3) as pool:
        assert [verdict.score for verdict in pool.map(lambda key: ask(client, key=key), "abc")] == [0.5] * 3
    assert sorted(call.key for call in ledger.calls) == list("abc")
