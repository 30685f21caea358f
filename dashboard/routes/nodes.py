"""The machines that train. SSH runs in background threads, so that no request waits for a host."""

import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Annotated, Literal

import anyio
from anyio.to_thread import run_sync
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, ConfigDict, Field

from p2p import nodes
from p2p.dashboard.common import NO_NULL, RETRY_MS, Body, TheFeed
from p2p.dashboard.templating import render
from p2p.dashboard.views import title_of
from p2p.errors import InputError
from p2p.nodes import LOCAL, Node, registry
from p2p.nodes.commands import OnOutput
from p2p.scheduler.remote.host import HostError
from p2p.scheduler.remote.ssh_config import find_route
from p2p.store.database import UnknownSession

api = APIRouter(tags=["Nodes"])
pages = APIRouter(prefix="/nodes")

LOCAL_SECONDS, REMOTE_SECONDS = 3, 10
TROUBLED_SECONDS = 240  # a host may ban an address whose logins keep failing
KEPT_LINES, KEPT_VISITS = 500, 20
THIS_MACHINE = Node(name=LOCAL, destination=LOCAL)
POLL_SECONDS = 0.5


class NewNode(Body):
    """The arguments of `p2p nodes add`."""

    model_config = ConfigDict(str_strip_whitespace=True)

    host: str = Field(max_length=255)
    """An alias from ~/.ssh/config, `[user@]host[:port]`, or `local`."""
    name: str | None = Field(None, max_length=80)
    python: str | None = Field(None, max_length=1000, pattern=NO_NULL)
    """An interpreter there that has this same p2p. Null: install it."""
    isaac_python: str | None = Field(None, max_length=1000, pattern=NO_NULL)
    """The interpreter of an Isaac Lab there."""
    cores: int | None = Field(None, ge=1)
    replace: bool = True
    """Whether it may take the place of a node of the same name. If not, that is a 409."""

    @property
    def node_name(self) -> str:
        return self.name or self.host.removeprefix("ssh://")


class NodeNames(Body):
    names: list[str] | None = Field(None, min_length=1, max_length=1000)
    """Null: every registered node."""


class Visit(BaseModel):
    """The adding, checking or removing of a node. The first two may install p2p, which takes minutes."""

    number: int
    title: str
    node: NewNode | None = None
    """The node that it adds or removes, as a request that would add it."""
    state: Literal["running", "done", "failed"] = "running"
    output: list[str] = []
    """Its latest lines."""
    problem: str | None = None

    @property
    def subject(self) -> str:
        """A later visit with the same one takes its place on the page."""
        return self.node.node_name.lower() if self.node else self.title

    @property
    def over(self) -> bool:
        return self.state in ("done", "failed")


@dataclass
class _NodeStatus:
    registered: Node
    answer: Node | None = None
    due: float = 0.0


@dataclass
class NodeMonitor:
    """Each node's last status, and the visits that add or check nodes. Thread-safe."""

    version: int = 0
    """Goes up whenever the page may have changed."""
    _statuses: dict[str, _NodeStatus] = field(default_factory=dict)
    _visits: list[Visit] = field(default_factory=list)
    _numbers: "count[int]" = field(default_factory=lambda: count(1))
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def poll(self) -> list[Node]:
        """This machine, then the rest, as each last answered. Those that are due are asked again."""
        listed = {LOCAL: THIS_MACHINE} | {node.name: node for node in nodes.list()}
        with self._lock:
            if listed != {name: watch.registered for name, watch in self._statuses.items()}:
                kept = {name: w for name, w in self._statuses.items() if w.registered == listed.get(name)}
                self._statuses = {name: kept.get(name) or _NodeStatus(node) for name, node in listed.items()}
                self.version += 1
            for watch in self._statuses.values():
                if watch.due <= time.monotonic():
                    watch.due = time.monotonic() + TROUBLED_SECONDS
                    threading.Thread(target=self._ask, args=[watch], daemon=True).start()
            return [watch.answer or watch.registered for watch in self._statuses.values()]

    def _ask(self, watch: _NodeStatus) -> None:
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

    def visit(self, title: str, work: Callable[[OnOutput], object], node: NewNode | None = None) -> Visit:
        """`work` fails with an `InputError`. Asked for again before it is over, it is the same visit."""
        with self._lock:
            if same := next(
                (v for v in self._visits if (v.title, v.node) == (title, node) and not v.over), None
            ):
                return same
            visit = Visit(number=next(self._numbers), title=title, node=node)
            others = [v for v in self._visits if v.subject != visit.subject or not v.over]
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


async def _monitor(request: Request) -> NodeMonitor:
    return request.app.state.monitor


TheMonitor = Annotated[NodeMonitor, Depends(_monitor)]


def _node_name(name: str) -> str:
    """A damaged record counts, or it could not be removed."""
    try:
        nodes.log(name, 0)
    except InputError as error:
        raise HTTPException(404, str(error)) from error
    return name


def _visit(monitor: TheMonitor, number: int) -> Visit:
    if not (found := next((visit for visit in monitor.visits if visit.number == number), None)):
        raise HTTPException(404, f"There is no visit {number}. The server keeps the latest, until it stops.")
    return found


NodeName = Annotated[str, Depends(_node_name)]
TheVisit = Annotated[Visit, Depends(_visit)]


@api.get("/nodes")
def list_nodes() -> list[Node]:
    """As they were last checked. No host is contacted."""
    return nodes.list()


@api.post("/nodes", status_code=202)
def add_node(monitor: TheMonitor, body: NewNode) -> Visit:
    """Install p2p on a host and register it. Follow the visit for its output and its end."""
    try:
        find_route(body.host)
    except HostError as error:
        raise InputError(str(error)) from error
    registry.check_name(name := body.node_name)
    if not body.replace:
        taken = [(node.name, node.destination) for node in nodes.list()]
        adding = (v.node for v in monitor.visits if v.node and v.node != body and not v.over)
        for other, host in [*taken, *((node.node_name, node.host) for node in adding)]:
            if other.lower() == name.lower():
                raise HTTPException(
                    409, f"The name {other} is taken, by {host}. Give another, or choose to replace it."
                )
    title = f"Add {body.host}" + f" as {body.name}" * bool(body.name)
    return monitor.visit(
        title, lambda say: nodes.add(**body.model_dump(exclude={"replace"}), on_output=say), body
    )


@api.post("/nodes/checks", status_code=202)
def check_nodes(monitor: TheMonitor, body: NodeNames | None = None) -> Visit:
    """Look at nodes again, and install this p2p where another is."""
    names = body.names if body else None
    title = "Check every node" if names is None else f"Check {', '.join(map(_node_name, names))}"

    def check(say: OnOutput) -> None:
        if problems := [f"{n.name}: {n.problem}" for n in nodes.check(names, on_output=say) if n.problem]:
            raise InputError("\n".join(problems))

    return monitor.visit(title, check)


@api.get("/nodes/{name}/status")
def node_status(name: NodeName) -> Node:
    """Slots in use, running trials and GPU use, asked of the host now. `local` is this machine."""
    return nodes.status([name])[0]


@api.get("/nodes/{name}/log")
def node_log(name: NodeName, lines: Annotated[int, Query(ge=1, le=5000)] = 200) -> list[str]:
    """The latest lines: installs, connections, jobs taken and lost, and its worker's errors."""
    return nodes.log(name, lines)


@api.delete("/nodes/{name}", status_code=204)
def remove_node(monitor: TheMonitor, name: NodeName) -> None:
    """Forget it. Running sessions keep it, and nothing on the host is deleted."""
    known = []
    with suppress(InputError):  # its record is damaged
        known = [node for node in registry.named([name]) if node.name != LOCAL]
    nodes.remove(name)
    for node in known:
        settings = node.model_dump(include={"name", "python", "isaac_python", "cores"})
        monitor.visit(
            f"Remove {node.name}", lambda say: None, NewNode(host=node.destination, replace=False, **settings)
        )


@api.get("/nodes/events", response_class=EventSourceResponse)
async def follow_nodes(request: Request, monitor: TheMonitor) -> AsyncIterator[ServerSentEvent]:
    """A message whenever a node answers or a visit moves on. Hosts are asked only while this is open."""
    yield ServerSentEvent(comment="open", retry=RETRY_MS)
    seen = None
    while not request.app.state.stopping():
        with suppress(InputError):  # a damaged record, which the page names
            await run_sync(monitor.poll)
        if seen != monitor.version:
            yield ServerSentEvent(id=str(seen := monitor.version), data=seen)
        await anyio.sleep(POLL_SECONDS)


@api.get("/visits/{number}")
def show_visit(visit: TheVisit) -> Visit:
    """Its state, and its output so far."""
    return visit


@api.delete("/visits/{number}")
def dismiss_visit(monitor: TheMonitor, visit: TheVisit) -> Visit:
    """Take one that is over off the page."""
    if not visit.over:
        raise HTTPException(409, f"Visit {visit.number} is not over.")
    monitor.dismiss(visit)
    return visit


@pages.get("")
def nodes_page(request: Request, feed: TheFeed, monitor: TheMonitor) -> Response:
    here, *others = monitor.poll()
    titles = {}
    for trial in (trial for node in (here, *others) for trial in node.trials):
        with suppress(UnknownSession):  # it is another store's
            titles[trial.session] = title_of(feed.summary(trial.session))
    here_too = any(node.name == nodes.LOCAL for node in nodes.list())
    return render(
        request, "nodes.html", monitor=monitor, here=here, others=others, here_too=here_too, titles=titles
    )


@pages.get("/{name}/log")
def log_panel(request: Request, name: NodeName) -> Response:
    return render(request, "nodes/log.html", lines=nodes.log(name))
