"""What can go wrong between choosing a model and getting a usable answer from it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from p2p.llm.content import Content

ErrorKind = Literal["blocked", "empty", "truncated", "invalid", "unavailable", "refused", "too_large"]
CONTEXT_ADVICE = (
    "Use a model or a server with a larger context. Start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more."
)


class ModelSetupError(ValueError):
    """A model cannot be used as configured. Raised before anything is spent."""


class ModelError(Exception):
    """A conversation ended without a usable answer.

    Attributes:
        kind: `blocked` by the provider's content filter; still `empty`, `truncated` or `invalid` when the
            re-asks ran out; `unavailable` when the retries ran out; `refused` for a reason that a retry
            cannot fix; `too_large` for the provider to take, or to read whole.
    """

    def __init__(self, kind: ErrorKind, message: str = "") -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message

    def __str__(self) -> str:
        return self.message or self.kind


class BudgetSpent(Exception):
    """The cost cap leaves too little for the next request, or for the whole of its reply."""


class Rejected(Exception):
    """Raised by a check or a tool to send its message back to the model. A check's may add `shown`."""

    def __init__(self, message: str, shown: Sequence["Content"] = ()) -> None:
        super().__init__(message)
        self.shown = shown


class Review(Rejected):
    """A check shows the model what its answer comes to, for it to confirm or change.

    The answer was no mistake, so this is not counted as a re-ask. The check must limit these rounds itself.
    """
