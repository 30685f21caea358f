"""A session as its controller holds it: the log to append to, and the state so far."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from p2p.jobs.names import POLICY, TRAJECTORY
from p2p.models.calls import ModelCall
from p2p.store.database import Store
from p2p.store.events import Event, ModelCalled, Notice, Progressed, Stage
from p2p.store.summary import Summary, summarise

Listener = Callable[["Session", Event], None]


class Session:
    """Thread-safe. It is also the `Ledger` of the session's model calls."""

    def __init__(self, store: Store, session_id: str, listener: Listener | None = None) -> None:
        self.store, self.id, self.folder = store, session_id, store.folder(session_id)
        self.history = store.history(session_id)
        self._listener, self._lock = listener, threading.RLock()

    def emit(self, event: Event) -> None:
        """Stores the event before anything acts on it."""
        with self._lock:
            now = time.time()
            self.history.apply(event, now)
            self.store.append(self.id, event, now, None if isinstance(event, Progressed) else self.summary())
            if self._listener:
                self._listener(self, event)

    def stage(self, text: str) -> None:
        if text != self.history.stage:
            self.emit(Stage(text=text))

    def notice(self, text: str) -> None:
        if text not in self.history.notices:
            self.emit(Notice(text=text))

    def summary(self) -> Summary:
        with self._lock:
            return summarise(self.id, self.history, self.folder)

    def trial_folder(self, trial: str) -> Path:
        return self.folder / "trials" / trial

    def evaluation_folder(self, evaluation: str) -> Path:
        return self.folder / "evaluations" / evaluation

    def trajectory(self, evaluation: str) -> Path:
        return self.evaluation_folder(evaluation) / TRAJECTORY

    def policy(self, evaluation: str) -> Path:
        return self.evaluation_folder(evaluation) / POLICY

    def relative(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def find(self, key: str, index: int) -> ModelCall | None:
        return next((call for call in self.history.calls if (call.key, call.index) == (key, index)), None)

    def record(self, call: ModelCall) -> None:
        self.emit(ModelCalled(call=call))

    def spent(self) -> float:
        return self.history.cost_usd
