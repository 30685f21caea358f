"""The record of a paid request, and the store that keeps such records."""

from typing import Protocol

from pydantic import BaseModel


class ModelCall(BaseModel):
    """One request to a model and the response to it."""

    key: str
    """Names the conversation. An attempt that it could not use has `#unused-N` added."""
    index: int
    """Position in the conversation, from 0."""
    purpose: str
    model: str
    prompt: str
    """What was new in this request, with the instructions on the first. Media are named by path."""
    reply: str
    """The response, for people to read."""
    response: str
    """The response, serialised for replay with its thought signatures. Empty for an unused attempt."""
    input_tokens: int | None = None
    """None if the server reported no usage."""
    output_tokens: int | None = None
    """Thinking included. None if the server reported no usage."""
    cost_usd: float | None = None
    """None if the model's price is unknown. An estimate if the server reported no usage or sent no reply."""
    seconds: float


class Ledger(Protocol):
    """Keeps a session's calls, so that none is paid for twice. Used on the thread that calls `ask`."""

    def find(self, key: str, index: int) -> ModelCall | None:
        """Return the call at this position of this conversation, if it was made."""

    def record(self, call: ModelCall) -> None:
        """Store the call durably before returning."""

    def spent(self) -> float:
        """Return the sum of the known costs, in USD."""
