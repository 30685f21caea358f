"""A session as a writer holds it: the log to append to, and the state so far."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from p2p.envs.catalog import Env
from p2p.store import lock
from p2p.store.calls import ModelCall
from p2p.store.database import Store
from p2p.store.events import Activity, Event, ModelCalled, Notice, TrialPlan
from p2p.store.history import History
from p2p.store.summary import Summary, summarise
from p2p.training.checkpoint import stored_steps
from p2p.training.results import CHECKPOINT, POLICY, TRAJECTORY

Listener = Callable[["Session", Event], None]


class Session:
    """Thread-safe. It is also the `Ledger` of the session's model calls."""

    def __init__(self, store: Store, session_id: str, listener: Listener | None = None) -> None:
        self.store, self.id, self.folder = store, session_id, store.folder(session_id)
        self.history, self._seq = History(), 0
        # `emit` needs the summary before it commits. It takes that from a second history, so that a write
        # that fails leaves nothing in the first that the log lacks.
        self._log: list[tuple[Event, float]] = []
        self._draft: History | None = None
        self._drafted = 0
        self.listener, self._lock = listener, threading.RLock()
        self._read()

    @property
    def env(self) -> Env:
        """Its environment. A person's own robot is the session's copy, whatever became of the original."""
        return self.history.request.environment.kept_in(self.folder)

    @property
    def reference(self) -> Path | None:
        """The video that the person gave, or else their image."""
        given = {
            reference.kind: self.folder / reference.file for reference in self.history.request.references
        }
        return given.get("video") or given.get("image")

    def emit(self, *events: Event) -> None:
        """Stores the events, all or none, before anything acts on them."""
        with self._lock:
            with self.store.writing():
                news, now, stored = self._read(), time.time(), []
                draft, self._draft = self._draft, None
                if draft is None:
                    draft, self._drafted = History(), 0
                for entry in self._log[self._drafted :]:
                    draft.apply(*entry)
                for event in events:
                    draft.apply(event, now)
                    stored.append(
                        self.store.append(self.id, event, now, summarise(self.id, draft, self.folder))
                    )
            for seq, event in zip(stored, events, strict=True):
                self._apply(seq, now, event)
            self._draft, self._drafted = draft, len(self._log)
            self._tell([*news, *events])

    def catch_up(self) -> None:
        """Take in what other processes have written."""
        with self._lock:
            self._tell(self._read())

    def _read(self) -> list[Event]:
        news = self.store.events(self.id, self._seq)
        for entry in news:
            self._apply(*entry)
        return [event for *_, event in news]

    def _apply(self, seq: int, when: float, event: Event) -> None:
        self.history.apply(event, when)
        self._log.append((event, when))
        self._seq = seq

    def _tell(self, events: list[Event]) -> None:
        if self.listener:
            for event in events:
                self.listener(self, event)

    def stage(self, text: str) -> None:
        if text != self.history.stage:
            self.emit(Activity(text=text))

    def notice(self, text: str) -> None:
        if text not in self.history.notices:
            self.emit(Notice(text=text))

    def summary(self) -> Summary:
        with self._lock:
            return summarise(self.id, self.history, self.folder)

    def seen(self, held: bool | None = None) -> Summary:
        """Its summary for someone who is not its controller: up to date, and aware of one that died."""
        held = lock.is_held(self.folder) if held is None else held  # first: a controller writes, then lets go
        self.catch_up()
        return self.summary().as_seen(held)

    def trial_folder(self, trial: str) -> Path:
        return self.folder / "trials" / trial

    def evaluation_folder(self, evaluation: str) -> Path:
        return self.folder / "evaluations" / evaluation

    def plan_folder(self, plan: str) -> Path:
        return self.folder / "plans" / plan

    def episode_folder(self, number: int) -> Path:
        return self.folder / "episodes" / str(number)

    def starts(self, plan: TrialPlan) -> Path | None:
        return self.folder / plan.starts if plan.starts else None

    def trajectory(self, evaluation: str) -> Path:
        return self.evaluation_folder(evaluation) / TRAJECTORY

    def policy(self, evaluation: str) -> Path:
        return self.evaluation_folder(evaluation) / POLICY

    def intact_policies(self, trial: str) -> dict[int, Path]:
        """By steps trained. Every evaluation keeps a copy of the whole checkpoint that it rolled out."""
        paths = [self.trial_folder(trial) / CHECKPOINT]
        paths += [self.policy(e.id) for e in self.history.evaluations.values() if e.made.trial == trial]
        return {steps: path for path in paths if (steps := stored_steps(path)) is not None}

    def relative(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def find(self, key: str, index: int) -> ModelCall | None:
        return next((call for call in self.history.calls if (call.key, call.index) == (key, index)), None)

    def record(self, call: ModelCall) -> None:
        self.emit(ModelCalled(call=call))

    def spent(self) -> float:
        return self.history.cost_usd
