"""Chooses a session's scheduler. With no nodes it is the local one, and Dask is never imported."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import urlsplit

from p2p.envs.catalog import Env
from p2p.envs.warp import INSTALL_WARP, WARP
from p2p.errors import InputError
from p2p.nodes import registry
from p2p.nodes.commands import status
from p2p.nodes.registry import ISAAC_LAB, SOFTWARE, Node
from p2p.nodes.waiting import ask_each, check_stop
from p2p.scheduler.job import Scheduler
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.scheduler.remote.host import LOCAL, ClusterSettings, Host, HostError, HostLog
from p2p.scheduler.survey import installed
from p2p.store.request import Request

JOINING_SECONDS = 90.0
"""A first import of Dask from a network disk can take a minute."""
CLUSTER_SECONDS = 10.0


def check_placement(request: Request) -> None:
    """Raises InputError if the request names nodes or a cluster, and none of that can be used."""
    if request.nodes is not None and request.cluster:
        raise InputError("Give --nodes or --cluster, not both.")
    if Env(request.env).is_module and (request.cluster or set(request.nodes or ()) - {LOCAL}):
        raise InputError(
            f"{request.env} is your own code, which trains only on this machine. Leave out --nodes and "
            "--cluster."
        )
    if request.cluster:
        ask_each(_check_reachable, [request.cluster])
    elif _hosts(request) and request.nodes is not None:
        problems = [node.problem or _missing_simulator(node, request) for node in status(request.nodes)]
        if all(problems):
            raise InputError(" ".join(filter(None, problems)))
    elif request.sim == "warp" and not _hosts(request) and not installed(WARP):
        raise InputError(f"--sim warp needs MuJoCo Warp. {INSTALL_WARP}")


@contextmanager
def scheduler_for(
    request: Request, local: LocalScheduler, notice: Callable[[str], None]
) -> Iterator[Scheduler]:
    """`notice` is called from other threads. Raises InputError if nothing that was named can be used."""
    if not (where := request.cluster or _hosts(request)):
        yield local
        return
    from p2p.scheduler.remote.cluster import ClusterScheduler

    confined = request.uses_models and not request.unconfined
    needs = ISAAC_LAB if Env(request.env).backend.external else WARP * (request.sim == "warp")
    settings, host_log = ClusterSettings(SOFTWARE, confined=confined, needs=needs), HostLog(notice)
    if request.cluster:  # its workers may wait in a batch queue for hours
        settings = replace(settings, wait_seconds=None)
    else:
        host_log = HostLog(notice, registry.record)
    try:
        cluster = ClusterScheduler(local, where, settings, host_log, check_stop)
    except HostError as error:
        raise InputError(str(error)) from error
    with cluster:
        cluster.wait_for_hosts(CLUSTER_SECONDS if request.cluster else JOINING_SECONDS)
        if hosts := sorted(cluster.hosts.items()):
            shown = ", ".join(f"{name} ({cores} core{'s' * (cores != 1)})" for name, cores in hosts[:8])
            notice(f"Trials run on {shown}{f' and {len(hosts) - 8} more' * (len(hosts) > 8)}.")
        elif request.cluster and not host_log.problems:
            notice("The cluster has no workers yet. Trials wait for them.")
        elif request.cluster or request.nodes is not None:
            causes = " ".join(f"{name}: {cause}" for name, cause in host_log.problems.items())
            raise InputError(f"No host can be used. {causes or 'None answered in time.'}")
        else:
            notice("No node can be used, so trials run on this machine.")
            cluster.close()
            yield local
            return
        yield cluster


def _missing_simulator(node: Node, request: Request) -> str | None:
    if Env(request.env).backend.external and "isaaclab" not in node.simulators:
        return f"{node.name} has no Isaac Lab. Install it there, and add the node again with --isaac-python."
    if request.sim == "warp" and WARP not in node.simulators:
        return f"{node.name} has no MuJoCo Warp, which is installed only on a node with a GPU."
    return None


def _hosts(request: Request) -> list[Host]:
    """Empty if this machine does it all."""
    if Env(request.env).is_module:
        return []
    nodes = registry.named(request.nodes)
    if request.nodes is not None and not nodes:
        raise InputError("--nodes is empty. Give names from `p2p nodes list`, or `local` for this machine.")
    return [node.host for node in nodes] if any(node.destination != LOCAL for node in nodes) else []


def _check_reachable(address: str) -> None:
    try:
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("it needs a host and a port")
        socket.create_connection((parts.hostname, parts.port), CLUSTER_SECONDS).close()
    except (ValueError, OSError) as error:
        raise InputError(
            f"--cluster {address} cannot be reached ({error}). "
            "Give the address of a running Dask scheduler, such as tcp://head:8786."
        ) from error
