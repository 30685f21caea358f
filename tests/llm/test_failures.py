"""Retries, time-outs and refusals, and keys kept out of all of them."""

import logging
import socket
import ssl
import time
import traceback
from dataclasses import replace

import pytest

from p2p.llm.errors import ModelError
from tests.llm.conftest import GOOD, ask, gemini_only, openai_only
from tests.model_servers import KEY, Reply, answer, hang, status


def failure(client):
    with pytest.raises(ModelError) as raised:
        ask(client)
    return raised.value


def test_transient_errors_are_retried_and_not_recorded(connect, ledger):
    server, client = connect([status(429), status(503), status(500), GOOD])
    assert ask(client).score == 0.5
    assert (len(server.requests), len(ledger.calls)) == (4, 1)


def test_retries_are_bounded_and_made_by_one_layer(connect):
    server, client = connect(lambda _: status(503), env={"P2P_MODEL_RETRIES": "2"})
    error = failure(client)
    assert error.kind == "unavailable"
    assert "3 attempts (HTTP 503: Scripted failure)" in str(error)
    assert len(server.requests) == 3


@pytest.fixture
def waits(monkeypatch):
    seconds = []
    monkeypatch.setattr("p2p.llm.transport.Transport._sleep", lambda _, wait: seconds.append(wait))
    return seconds


def test_the_back_off_doubles_and_honours_retry_after(connect, waits):
    script = [status(503), status(503), status(429, retry_after=30), GOOD]
    ask(connect(script, env={"P2P_MODEL_BACKOFF": "2"})[1])
    assert waits == [pytest.approx(2, rel=0.25), pytest.approx(4, rel=0.25), 30]


@gemini_only
def test_the_delay_in_a_gemini_error_is_honoured(connect, waits):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "17s"}]
    error = {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Slow down.", "details": details}
    ask(connect([Reply(status=429, body={"error": error}), GOOD])[1])
    assert waits == [17]


@openai_only
def test_a_wait_of_hours_is_not_sat_out(connect):
    _, client = connect([status(429, retry_after=7200), GOOD])
    assert failure(client).kind == "unavailable"


def test_a_request_that_hangs_times_out_and_is_retried(connect):
    server, client = connect(lambda _: hang(), env={"P2P_MODEL_TIMEOUT": "0.5", "P2P_MODEL_RETRIES": "1"})
    started = time.monotonic()
    error = failure(client)
    assert time.monotonic() - started < 10
    assert error.kind == "unavailable"
    assert "2 attempts" in str(error)
    assert "P2P_MODEL_TIMEOUT" in str(error)
    assert 1 <= len(server.requests) <= 2  # on a busy machine, time may run out before a request is sent


def test_a_server_that_is_down_is_unavailable_and_costs_nothing(connect, ledger):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held but not listening, so the port is nobody else's
        url = f"http://127.0.0.1:{ours.getsockname()[1]}"
        env = {"OPENAI_BASE_URL": url, "GOOGLE_GEMINI_BASE_URL": url, "P2P_MODEL_RETRIES": "1"}
        error = failure(connect([], env=env)[1])
    assert error.kind == "unavailable"
    assert "2 attempts" in str(error)
    assert "BASE_URL" in str(error)
    assert not ledger.calls


@pytest.mark.parametrize(
    ("reply", "kind", "advice"),
    [
        (status(401), "refused", "_API_KEY"),
        (status(403), "refused", "_API_KEY"),
        (status(404), "refused", "model's name"),
        (status(400, "No images, please"), "refused", "No images, please"),
        (status(400, "llava does not support tools"), "refused", "P2P_MODEL_TEXT_TOOLS"),
        (status(413), "too_large", "too large"),
        (
            status(429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 90000."),
            "too_large",
            "rate limit",
        ),
        (status(400, "User location is not supported for the API use."), "refused", "region that"),
        (status(403, "Country, region, or territory not supported"), "refused", "region that"),
        (status(429, "Quota exceeded for metric: free_tier_requests, limit: 0"), "refused", "billing"),
        (status(400, "API key expired. Please renew the API key."), "refused", "_API_KEY"),
        (status(400, "the request exceeds the available context size"), "too_large", "larger context"),
        (status(400, "Request payload size exceeds the limit"), "too_large", "smaller images"),
        (status(400, "Your prompt was flagged as violating our usage policy."), "blocked", "Reword"),
        (status(400, "The schema has too many states for serving"), "refused", "P2P_MODEL_TEXT_TOOLS"),
        (status(404, "No endpoints found that support image input"), "refused", "vision model"),
        (status(500, "image input is not supported"), "refused", "vision model"),
        (status(500, "tools param requires --jinja flag"), "refused", "P2P_MODEL_TEXT_TOOLS"),
        (status(500, "model requires more system memory (21 GiB)"), "refused", "smaller model"),
        (status(501), "refused", "BASE_URL"),
    ],
)
def test_a_refusal_names_its_fix_and_is_not_retried(connect, reply, kind, advice):
    server, client = connect([reply, GOOD])
    error = failure(client)
    assert (error.kind, len(server.requests)) == (kind, 1)
    assert advice in str(error)


def test_a_refusal_of_no_known_kind_is_quoted_and_not_guessed_at(connect):
    error = str(failure(connect([status(400, "Your organization must be verified.")])[1]))
    assert "must be verified" in error
    assert "vision" not in error


@pytest.mark.parametrize(
    "reply",
    [
        status(429, "Rate limit reached for gpt-4-vision on tokens per min: Limit 30000, Requested 900."),
        status(500, "context deadline exceeded"),
        status(503, "Overloaded. Contact support if the image tool is still down."),
    ],
)
def test_a_passing_failure_is_retried_whatever_it_mentions(connect, reply):
    assert ask(connect([reply, GOOD])[1]).score == 0.5


@openai_only
def test_a_failure_inside_a_200_is_taken_at_its_own_status(connect):
    script = [replace(status(429), status=200), replace(status(402, "Out of credit"), status=200), GOOD]
    server, client = connect(script)
    assert "billing" in str(failure(client))
    assert len(server.requests) == 2


def test_an_untrusted_certificate_is_named_and_not_retried(
    connect, ledger, one_certificate, monkeypatch, waits
):
    monkeypatch.delenv("SSL_CERT_FILE")
    server, _ = connect([GOOD])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(one_certificate)
    server._http.socket = context.wrap_socket(server._http.socket, server_side=True)
    url = server.url.replace("http:", "https:")
    error = failure(connect([], env={"OPENAI_BASE_URL": url, "GOOGLE_GEMINI_BASE_URL": url})[1])
    assert "SSL_CERT_FILE" in str(error)
    assert (error.kind, waits, ledger.calls) == ("refused", [], [])


@openai_only
def test_an_account_out_of_credit_is_not_retried(connect):
    body = {"error": {"code": "insufficient_quota", "message": "No credit."}}
    error = failure(connect([Reply(status=429, body=body), GOOD])[1])
    assert error.kind == "refused"
    assert "billing" in str(error)


@openai_only
def test_a_local_server_needs_no_key(connect):
    assert ask(connect([GOOD], name="qwen3:8b", env={"OPENAI_API_KEY": ""})[1]).score == 0.5


@pytest.mark.parametrize("code", [401, 503])
def test_a_key_echoed_in_an_error_goes_no_further(connect, caplog, code):
    caplog.set_level(logging.DEBUG)
    server, client = connect(lambda _: status(code, f"Bad key {KEY}"), env={"P2P_MODEL_RETRIES": "1"})
    error = failure(client)
    assert KEY in str(server.headers[0])
    assert "Bad key [redacted]" in str(error)
    assert error.__context__ is None
    assert KEY not in "".join(traceback.format_exception(error)) + repr(error) + caplog.text


def test_a_key_echoed_in_a_reply_is_not_stored(connect, ledger):
    _, client = connect([answer({"score": 1, "reason": KEY})])
    verdict = ask(client, prompt=[f"Pasted by mistake: {KEY}"])
    assert KEY not in ledger.calls[0].model_dump_json() + verdict.reason


@openai_only
def test_a_placeholder_key_is_left_in_replies(connect):
    _, client = connect([answer({"score": 1, "reason": "anything goes"})], env={"OPENAI_API_KEY": "anything"})
    assert ask(client).reason == "anything goes"
