"""The machines that train, and what each is doing."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response

from p2p import nodes
from p2p.dashboard.api.nodes import NodeName
from p2p.dashboard.fleet import TheFleet
from p2p.dashboard.library import TheFeed
from p2p.dashboard.templating import render
from p2p.dashboard.views import title_of
from p2p.store.database import UnknownSession

router = APIRouter(prefix="/nodes")


@router.get("")
def page(request: Request, feed: TheFeed, fleet: TheFleet) -> Response:
    here, *others = fleet.look()
    titles = {}
    for trial in (trial for node in (here, *others) for trial in node.trials):
        with suppress(UnknownSession):  # it is another store's
            titles[trial.session] = title_of(feed.summary(trial.session))
    here_too = any(node.name == nodes.LOCAL for node in nodes.list())
    return render(
        request, "nodes.html", fleet=fleet, here=here, others=others, here_too=here_too, titles=titles
    )


@router.get("/{name}/log")
def log(request: Request, name: NodeName) -> Response:
    return render(request, "nodes/log.html", lines=nodes.log(name))
