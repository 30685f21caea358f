"""Ask a model for a structured answer. Stored responses are replayed, so no request is paid for twice."""

from collections.abc import Callable, Sequence

from p2p.llm.billing import RESPONSE, Bill, require_price
from p2p.llm.content import LIMITS, Content
from p2p.llm.conversation import Conversation
from p2p.llm.errors import ModelSetupError
from p2p.llm.settings import load_settings, resolve_model
from p2p.llm.tools import T, ToolFunction, Toolset
from p2p.llm.transport import Transport
from p2p.store.calls import Ledger, ModelCall
from p2p.store.request import BUILTIN


class ModelClient:
    """One model, with a session's ledger and limits. Threads may share it.

    Args:
        model: `gemini:NAME` or `openai:NAME`.
        ledger: Where calls are stored, and replayed from.
        max_cost: USD that the ledger may reach, or None for no cap.
        check_stop: Called before each live request and twice a second while waiting. Whatever it raises
            abandons the request and propagates.

    Attributes:
        takes_video: Whether a prompt may hold a `Video`. If not, send frames.

    Raises:
        ModelSetupError: The model cannot be reached as configured, or has a cap but no price.
    """

    def __init__(
        self,
        model: str,
        ledger: Ledger,
        max_cost: float | None = None,
        check_stop: Callable[[], None] | None = None,
    ) -> None:
        self.model = resolve_model(model)
        if self.model == BUILTIN:
            raise ModelSetupError("builtin is not a model that can be asked. Use gemini:NAME or openai:NAME.")
        self._ledger = ledger
        self._max_cost = max_cost
        self._settings = load_settings()
        self._limits = LIMITS[self.model.partition(":")[0]]
        self.takes_video = self._limits.videos > 0
        if max_cost is not None:
            require_price(self.model)
        self._transport = Transport(self.model, self._settings, check_stop or (lambda: None))

    def ask(
        self,
        *,
        key: str,
        purpose: str,
        instructions: str,
        prompt: Sequence[Content],
        output: type[T],
        check: Callable[[T], None] | None = None,
        tools: Sequence[ToolFunction] = (),
        max_reasks: int = 3,
        max_tool_calls: int = 0,
    ) -> T:
        """Hold one conversation and return its answer.

        `check` and the tools run on the calling thread, one at a time, and run again in a replay.

        Args:
            key: Names the conversation within the ledger. Responses stored under it are replayed in order,
                whatever the prompt now says, so a new question or a fresh attempt needs a new key.
            purpose: A label for the stored calls.
            instructions: The system prompt.
            prompt: The first message.
            output: The shape of the answer.
            check: Raises `Rejected` to send a well-formed answer back.
            tools: Functions with typed arguments and Google-style docstrings. They may raise `Rejected`.
            max_reasks: How many invalid, rejected, empty or truncated replies are sent back.
            max_tool_calls: How many tool calls are run before the model is told to answer.

        Raises:
            ModelError: No usable answer came.
            BudgetSpent: The cost cap leaves too little for the next request or its reply.
        """
        toolset = Toolset(output, check, tools, max_tool_calls)
        conversation = Conversation(instructions, prompt, toolset, max_reasks, self._transport.text_tools)
        index, answer = 0, None
        while answer is None:
            call = self._ledger.find(key, index) or self._pay_for(conversation, key, index, purpose)
            # A live response is read back from its record too, so a replay cannot differ from it.
            answer = conversation.receive(RESPONSE.validate_json(call.response))
            index += 1
        return answer

    def _pay_for(self, conversation: Conversation[T], key: str, index: int, purpose: str) -> ModelCall:
        self._limits.enforce(self.model, conversation.content)
        bill = Bill(
            self.model, self._settings, self._ledger, self._max_cost, conversation, key, index, purpose
        )
        self._transport.send(conversation.messages, conversation.parameters, bill)
        return bill.result()
