"""The machines that train. Adding or checking one is a visit, which goes on after the request."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

import anyio
from anyio.to_thread import run_sync
from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent

from p2p import nodes
from p2p.dashboard.api.bodies import NewNode, NodeNames
from p2p.dashboard.api.events import RETRY_MS
from p2p.dashboard.fleet import TheFleet, Visit
from p2p.errors import InputError
from p2p.nodes import Node, registry
from p2p.nodes.checking import OnOutput
from p2p.scheduler.remote.host import HostError
from p2p.scheduler.remote.ssh.config import find_route

router = APIRouter(tags=["Nodes"])
POLL_SECONDS = 0.5


def _node_name(name: str) -> str:
    """A damaged record counts, or it could not be removed."""
    try:
        nodes.log(name, 0)
    except InputError as error:
        raise HTTPException(404, str(error)) from error
    return name


def _visit(fleet: TheFleet, number: int) -> Visit:
    if not (found := next((visit for visit in fleet.visits if visit.number == number), None)):
        raise HTTPException(404, f"There is no visit {number}. The server keeps the latest, until it stops.")
    return found


NodeName = Annotated[str, Depends(_node_name)]
TheVisit = Annotated[Visit, Depends(_visit)]


@router.get("/nodes")
def list_nodes() -> list[Node]:
    """As they were last checked. No host is contacted."""
    return nodes.list()


@router.post("/nodes", status_code=202)
def add_node(fleet: TheFleet, body: NewNode) -> Visit:
    """Install p2p on a host and register it. Follow the visit for its output and its end."""
    try:
        find_route(body.host)
    except HostError as error:
        raise InputError(str(error)) from error
    registry.check_name(body.name or body.host.removeprefix("ssh://"))
    title = f"Add {body.host}" + f" as {body.name}" * bool(body.name)
    return fleet.visit(title, lambda say: nodes.add(**dict(body), on_output=say))


@router.post("/nodes/checks", status_code=202)
def check_nodes(fleet: TheFleet, body: NodeNames | None = None) -> Visit:
    """Look at nodes again, and install this p2p where another is."""
    names = body.names if body else None
    title = "Check every node" if names is None else f"Check {', '.join(map(_node_name, names))}"

    def check(say: OnOutput) -> None:
        if problems := [f"{n.name}: {n.problem}" for n in nodes.check(names, on_output=say) if n.problem]:
            raise InputError("\n".join(problems))

    return fleet.visit(title, check)


@router.get("/nodes/{name}/status")
def node_status(name: NodeName) -> Node:
    """Slots in use, running trials and GPU use, asked of the host now. `local` is this machine."""
    return nodes.status([name])[0]


@router.get("/nodes/{name}/log")
def node_log(name: NodeName, lines: Annotated[int, Query(ge=1, le=5000)] = 200) -> list[str]:
    """The latest lines: installs, connections, jobs taken and lost, and its worker's errors."""
    return nodes.log(name, lines)


@router.delete("/nodes/{name}", status_code=204)
def remove_node(name: NodeName) -> None:
    """Forget it. Running sessions keep it, and nothing on the host is deleted."""
    nodes.remove(name)


@router.get("/nodes/events", response_class=EventSourceResponse)
async def follow_nodes(request: Request, fleet: TheFleet) -> AsyncIterator[ServerSentEvent]:
    """A message whenever a node answers or a visit moves on. Hosts are asked only while this is open."""
    yield ServerSentEvent(comment="open", retry=RETRY_MS)
    seen = None
    while not request.app.state.stopping():
        with suppress(InputError):  # a damaged record, which the page names
            await run_sync(fleet.look)
        if seen != fleet.version:
            yield ServerSentEvent(id=str(seen := fleet.version), data=seen)
        await anyio.sleep(POLL_SECONDS)


@router.get("/visits/{number}")
def show_visit(visit: TheVisit) -> Visit:
    """Its state, and its output so far."""
    return visit


@router.delete("/visits/{number}")
def dismiss_visit(fleet: TheFleet, visit: TheVisit) -> Visit:
    """Take one that is over off the page."""
    if not visit.over:
        raise HTTPException(409, f"Visit {visit.number} is not over.")
    fleet.dismiss(visit)
    return visit
