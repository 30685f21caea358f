"""Loopback stand-ins for OpenAI's Chat Completions and Gemini's generateContent, for the real SDKs to call.

    with OpenAIServer([status(429), call("look", second=2), answer({"score": 1})]) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        ...  # ask `server.model`
    assert len(server.requests) == 3

A script is a list of replies, used in order, or a function from a request's body to its reply.
"""

import base64
import json
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal, Self

KEY = "sk-loopback-0123456789abcdef"
INPUT_TOKENS, OUTPUT_TOKENS = 1000, 200  # the usage that a reply reports by default
SIGNATURE = base64.b64encode(b"a thought signature").decode()


@dataclass(frozen=True)
class Reply:
    """What a server does with one request. Build it with the functions below."""

    text: str | None = None
    calls: tuple[tuple[str, dict], ...] = ()
    finish: Literal["stop", "blocked", "truncated", "hang"] = "stop"
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: dict | None = None
    """Sent as it is, in place of a body built from the other fields."""
    reason: str | None = None
    """The provider's own word for why it finished, in place of that for `finish`."""
    tokens: tuple[int, int] = (INPUT_TOKENS, OUTPUT_TOKENS)


def answer(fields: dict) -> Reply:
    """The final structured output."""
    return Reply(calls=(("final_answer", fields),))


def text(content: str) -> Reply:
    return Reply(text=content)


def call(tool: str, /, **arguments) -> Reply:
    return Reply(calls=((tool, arguments),))


def status(code: int, message: str = "Scripted failure", retry_after: float | None = None) -> Reply:
    headers = {} if retry_after is None else {"Retry-After": f"{retry_after:g}"}
    return Reply(status=code, headers=headers, body={"error": {"code": code, "message": message}})


def hang() -> Reply:
    """No reply for as long as the server lives."""
    return Reply(finish="hang")


def blocked() -> Reply:
    return Reply(finish="blocked")


def truncated() -> Reply:
    return Reply(text='{"half": "an ans', finish="truncated")


def empty() -> Reply:
    return Reply()


class ModelServer:
    """Serves a script on a free loopback port.

    Attributes:
        model: A `--model` value for this server.
        env: The variables that point the product here, blank the other provider's and shorten the back-off.
        requests: The parsed body of each request, in order of arrival.
        paths, headers: The path and the headers of each request.
    """

    model: str

    def __init__(self, script: Iterable[Reply] | Callable[[dict], Reply], usage: bool = True) -> None:
        self._script = script if callable(script) else iter(script)
        self._usage = usage
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self.requests: list[dict] = []
        self.paths: list[str] = []
        self.headers: list[dict[str, str]] = []

    def __enter__(self) -> Self:
        serve = self._serve

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                serve(self)

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        others = ["GEMINI_API_KEY", "GOOGLE_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL"]
        self.env = dict.fromkeys(others, "") | {"P2P_MODEL_BACKOFF": "0.01"} | self._variables()
        return self

    def __exit__(self, *_) -> None:
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def _serve(self, handler: BaseHTTPRequestHandler) -> None:
        request = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
        with self._lock:
            self.requests.append(request)
            self.paths.append(handler.path)
            self.headers.append({name.lower(): value for name, value in handler.headers.items()})
        script = self._script
        reply = script(request) if callable(script) else next(script, status(400, "The script ran out"))
        if reply.finish == "hang":
            self._closing.wait()
            return
        data = json.dumps(self._body(reply, request) if reply.body is None else reply.body).encode()
        handler.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": str(len(data))} | reply.headers
        for name, value in headers.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(data)

    def _variables(self) -> dict[str, str]:
        raise NotImplementedError

    def _body(self, reply: Reply, request: dict) -> dict:
        raise NotImplementedError


def _calls_as_text(reply: Reply) -> str:
    """A model that is offered no functions can only write its calls out."""
    return "\n".join(json.dumps({"name": name, "arguments": arguments}) for name, arguments in reply.calls)


class OpenAIServer(ModelServer):
    model = "openai:gpt-5.5"  # has a known price, and takes function calls over Chat Completions

    def _variables(self):
        return {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": KEY}

    def _body(self, reply, request):
        message = {"role": "assistant", "content": reply.text}
        reason = {"stop": "stop", "blocked": "content_filter", "truncated": "length"}[reply.finish]
        if reply.calls and not request.get("tools"):
            message["content"] = _calls_as_text(reply)
        elif reply.calls:
            reason = "tool_calls" if reason == "stop" else reason
            message["tool_calls"] = [
                {
                    "id": f"call_{len(request['messages'])}_{number}",
                    "type": "function",
                    "function": {"name": name, "arguments": json.dumps(arguments)},
                }
                for number, (name, arguments) in enumerate(reply.calls)
            ]
        body = {"id": "loopback", "object": "chat.completion", "created": 1, "model": request["model"]}
        body["choices"] = [{"index": 0, "message": message, "finish_reason": reply.reason or reason}]
        if self._usage:
            body["usage"] = {
                "prompt_tokens": reply.tokens[0],
                "completion_tokens": reply.tokens[1],
                "total_tokens": sum(reply.tokens),
            }
        return body


class GeminiServer(ModelServer):
    model = "gemini:gemini-4-hydrogen"

    def _variables(self):
        return {"GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_KEY": KEY}

    def _body(self, reply, request):
        parts = [] if reply.text is None else [{"text": reply.text}]
        if reply.calls and not request.get("tools"):
            parts = [{"text": _calls_as_text(reply)}]
        elif reply.calls:
            parts += [
                {"functionCall": {"name": name, "args": arguments}, "thoughtSignature": SIGNATURE}
                for name, arguments in reply.calls
            ]
        reason = (
            reply.reason or {"stop": "STOP", "blocked": "SAFETY", "truncated": "MAX_TOKENS"}[reply.finish]
        )
        body = {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}]}
        if self._usage:
            body["usageMetadata"] = {
                "promptTokenCount": reply.tokens[0],
                "candidatesTokenCount": reply.tokens[1],
            }
        return body
