"""What the server knows of the nodes. SSH runs in threads of its own, so no page waits for a host."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Annotated, Literal

from fastapi import Depends, Request
from pydantic import BaseModel

from p2p import nodes
from p2p.errors import InputError
from p2p.nodes import LOCAL, Node
from p2p.nodes.checking import OnOutput

LOCAL_SECONDS, REMOTE_SECONDS = 3, 10
TROUBLED_SECONDS = 240  # a host may ban an address whose logins keep failing
KEPT_LINES, KEPT_VISITS = 500, 20
THIS_MACHINE = Node(name=LOCAL, destination=LOCAL)


class Visit(BaseModel):
    """The adding of a node, or a check. Either may install p2p, which takes minutes."""

    number: int
    title: str
    state: Literal["waiting", "running", "done", "failed"] = "waiting"
    output: list[str] = []
    """Its latest lines."""
    problem: str | None = None

    @property
    def over(self) -> bool:
        return self.state in ("done", "failed")


@dataclass
class _Watch:
    registered: Node
    answer: Node | None = None
    due: float = 0.0


@dataclass
class Fleet:
    version: int = 0
    """Changes whenever the page may."""
    _watches: dict[str, _Watch] = field(default_factory=dict)
    _visits: list[Visit] = field(default_factory=list)
    _numbers: "count[int]" = field(default_factory=lambda: count(1))
    _lock: threading.Lock = field(default_factory=threading.Lock)
    # Hosts that share a home folder share the venv, so installs take turns.
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def look(self) -> list[Node]:
        """This machine, then the rest, as each last answered. Those that are due are asked again."""
        listed = {LOCAL: THIS_MACHINE} | {node.name: node for node in nodes.list()}
        with self._lock:
            if listed != {name: watch.registered for name, watch in self._watches.items()}:
                kept = {name: w for name, w in self._watches.items() if w.registered == listed.get(name)}
                self._watches = {name: kept.get(name) or _Watch(node) for name, node in listed.items()}
                self.version += 1
            for watch in self._watches.values():
                if watch.due <= time.monotonic():
                    watch.due = time.monotonic() + TROUBLED_SECONDS
                    threading.Thread(target=self._ask, args=[watch], daemon=True).start()
            return [watch.answer or watch.registered for watch in self._watches.values()]

    def _ask(self, watch: _Watch) -> None:
        with suppress(InputError):  # it was removed meanwhile
            [node] = nodes.status([watch.registered.name])
            pause = LOCAL_SECONDS if node.name == LOCAL else REMOTE_SECONDS
            with self._lock:
                watch.answer, watch.due = (
                    node,
                    time.monotonic() + (TROUBLED_SECONDS if node.problem else pause),
                )
                self.version += 1

    @property
    def visits(self) -> list[Visit]:
        """Newest first."""
        with self._lock:
            return list(self._visits)

    def visit(self, title: str, work: Callable[[OnOutput], object]) -> Visit:
        """`work` fails with an `InputError`. Asked for again before it is over, it is the same visit."""
        with self._lock:
            if same := next((v for v in self._visits if v.title == title and not v.over), None):
                return same
            visit = Visit(number=next(self._numbers), title=title)
            others = [v for v in self._visits if v.title != title]
            self._visits = [visit, *(v for n, v in enumerate(others) if n < KEPT_VISITS or not v.over)]
            self.version += 1
        threading.Thread(target=self._make, args=[visit, work], daemon=True).start()
        return visit

    def dismiss(self, visit: Visit) -> None:
        with self._lock:
            self._visits = [other for other in self._visits if other is not visit]
            self.version += 1

    def _make(self, visit: Visit, work: Callable[[OnOutput], object]) -> None:
        problem: str | None = "It crashed. The server's terminal has the cause."
        try:
            with self._turn:
                self._change(visit, state="running")
                work(lambda line: self._change(visit, output=[*visit.output, line][-KEPT_LINES:]))
            problem = None
        except InputError as error:
            problem = str(error)
        finally:
            self._change(visit, problem=problem, state="failed" if problem else "done")

    def _change(self, visit: Visit, **changes: object) -> None:
        with self._lock:
            for name, value in changes.items():
                setattr(visit, name, value)
            self.version += 1


async def _fleet(request: Request) -> Fleet:
    return request.app.state.fleet


TheFleet = Annotated[Fleet, Depends(_fleet)]
