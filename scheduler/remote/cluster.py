"""A scheduler whose portable jobs run on a Dask cluster. The rest stay on this machine.

Dask's `SSHCluster` is not used, because it needs open ports between the machines and does not restart the
worker of a host that comes back.
"""

import asyncio
import itertools
import json
import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import replace
from typing import Any, Self

import paramiko
from distributed import Client
from distributed.utils import LoopRunner, silence_logging_cmgr

from p2p.scheduler.job import Job, OnMetric, Pending
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.scheduler.remote import dask_servers, service, worker_main
from p2p.scheduler.remote.host import LOCAL, ClusterSettings, Host, HostError, HostLog, Refused
from p2p.scheduler.remote.install import survey_host
from p2p.scheduler.remote.pool import WorkerPool
from p2p.scheduler.remote.remote_job import RemoteJob
from p2p.scheduler.remote.service import JobService
from p2p.scheduler.remote.ssh_connection import CONNECT_SECONDS, LOOPBACK, SshConnection

_POLL_SECONDS = 0.05
_EXIT_SECONDS = 5.0
_STARTING_SECONDS = 120.0
_REFUSED_SECONDS = 240.0


class ClusterScheduler:
    """Thread-safe. `where` is SSH hosts, or the address of a Dask scheduler. `local` is only borrowed.

    `check_stop` is called while it waits for the cluster or the hosts to join, and raises to end the wait.
    """

    def __init__(
        self,
        local: LocalScheduler,
        where: Sequence[Host] | str,
        settings: ClusterSettings | None = None,
        host_log: HostLog | None = None,
        check_stop: Callable[[], None] = lambda: None,
    ) -> None:
        self._local, self._where, self._check_stop = local, where, check_stop
        self._settings, self.host_log = settings or ClusterSettings(), host_log or HostLog()
        self._jobs: dict[int, RemoteJob] = {}
        self._ranks = itertools.count()
        self._ssh_workers: list[SshWorker] = []
        self._lock, self._closed = threading.Lock(), False
        self._servers, self._parts = AsyncExitStack(), ExitStack()
        self._parts.enter_context(silence_logging_cmgr(logging.CRITICAL))  # `host_log` says what matters
        runner = LoopRunner()
        runner.start()
        self._parts.callback(runner.stop, timeout=None)
        self._loop: asyncio.AbstractEventLoop = runner.loop.asyncio_loop
        # A thread for every job, so that one's slow `on_metric` holds up no other.
        self._loop.set_default_executor(ThreadPoolExecutor(1024))
        starting = asyncio.run_coroutine_threadsafe(self._start(), self._loop)
        try:
            # Only another's scheduler can be slow to answer. Its own start in a moment.
            while isinstance(where, str) and wait([starting], _POLL_SECONDS).not_done:
                check_stop()
            starting.result()
        except BaseException:
            starting.cancel()
            self.close()
            raise

    @property
    def hosts(self) -> dict[str, int]:
        """The cores of each host that takes jobs now."""
        return {worker.name: worker.cores for worker in self._pool.usable.values()}

    @property
    def cores(self) -> int:
        return max(sum(self.hosts.values()), 1)

    @property
    def widest(self) -> int:
        return max(self.hosts.values(), default=1)

    def wait_for_hosts(self, seconds: float, grace_seconds: float = 5.0) -> None:
        """Until each has joined or failed, but for at most `grace_seconds` once one has joined."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            expected = len(self._pool.workers) if isinstance(self._where, str) else len(self._where)
            if expected and len(self.hosts.keys() | self.host_log.problems.keys()) >= expected:
                return
            if self.hosts:
                deadline = min(deadline, time.monotonic() + grace_seconds)
            self._check_stop()
            time.sleep(_POLL_SECONDS)

    def submit(self, job: Job, on_metric: OnMetric | None = None) -> Pending:
        """A job that asks for more cores than any machine has gets as many as there are."""
        if not job.portable:
            return self._local.submit(replace(job, cores=min(job.cores, self._local.cores)), on_metric)
        with self._lock:
            if self._closed:
                raise RuntimeError("The scheduler is closed")
            rank = next(self._ranks)
            self._jobs[rank] = remote_job = RemoteJob(job, on_metric, self._pool, self._loop, rank)
            running = asyncio.run_coroutine_threadsafe(remote_job.run(), self._loop)
        running.add_done_callback(lambda _: self._jobs.pop(rank))
        return remote_job

    def warm(self, preload: tuple[str, ...]) -> None:
        self._local.warm(preload)
        self._pool.preloads = preloads = self._pool.preloads | {preload}
        for worker in self._pool.usable.values():
            self._loop.call_soon_threadsafe(
                self._pool.spawn, self._pool.try_call(worker, JobService.renew, (), preloads)
            )

    def cancel_all(self) -> None:
        for remote_job in reversed(list(self._jobs.values())):
            remote_job.cancel()
        self._local.cancel_all()

    def close(self) -> None:
        """Kill every portable job and every worker that it started, and wait until they are gone."""
        with self._lock:
            if self._closed:
                return
            self._closed, jobs = True, list(self._jobs.values())
        with self._parts:
            for remote_job in reversed(jobs):
                remote_job.cancel()
            for remote_job in jobs:
                remote_job.wait()
            asyncio.run_coroutine_threadsafe(self._servers.aclose(), self._loop).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def _start(self) -> None:
        if isinstance(self._where, str):
            return await self._join(self._where)
        credentials = dask_servers.make_credentials()
        tls = dask_servers.security(*credentials)
        scheduler = await dask_servers.start_scheduler(tls)
        self._servers.push_async_callback(scheduler.close)
        self._servers.push_async_callback(asyncio.to_thread, self._stop_ssh_workers)
        for host in self._where:
            if host.destination != LOCAL:
                self._ssh_workers.append(
                    SshWorker(host, scheduler.port, credentials, self._settings, self.host_log)
                )
        workers = await self._servers.enter_async_context(AsyncExitStack())  # closed after the pool
        await self._join(scheduler.address, security=tls)
        for host in (host for host in self._where if host.destination == LOCAL):
            cores = min(host.cores or self._local.cores, self._local.cores)
            service.open_service(self._pool.token, self._settings.lease, cores, self._local)
            worker = await dask_servers.start_worker(scheduler.address, tls, host.name, cores)
            workers.push_async_callback(worker.close, executor_wait=False)
        return None

    async def _join(self, address: str, **options: Any) -> None:
        try:
            client = Client(
                address, timeout=self._settings.lease, set_as_default=False, asynchronous=True, **options
            )
            self._servers.push_async_callback(_close, client)
            await client
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise HostError(f"No Dask scheduler could be joined at {address}: {error}") from error
        self._pool = WorkerPool(client, self._settings, self.host_log, self._wake_jobs)
        self._servers.push_async_callback(self._pool.close)
        client.subscribe_topic(self._pool.token, self._task_began)
        self._pool.spawn(self._pool.track_workers())

    def _task_began(self, event: tuple[float, tuple[int, str, str, str]]) -> None:
        rank, key, address, attempt = event[1]
        worker, remote_job = self._pool.workers.get(address), self._jobs.get(rank)
        if worker and not (remote_job and remote_job.claim(key, worker, attempt)):
            self._pool.spawn(self._pool.try_call(worker, JobService.end_attempt, attempt))

    def _wake_jobs(self) -> None:
        for remote_job in list(self._jobs.values()):
            remote_job.changed.set()

    def _stop_ssh_workers(self) -> None:
        for ssh_worker in self._ssh_workers:
            ssh_worker.stop()
        for ssh_worker in self._ssh_workers:
            ssh_worker.close()


async def _close(client: Client) -> None:
    with suppress(OSError):
        await client.close()


class SshWorker:
    """Keeps a Dask worker running on one SSH host, and starts another whenever the host comes back."""

    def __init__(
        self,
        host: Host,
        port: int,
        credentials: tuple[str, str],
        settings: ClusterSettings,
        host_log: HostLog,
    ) -> None:
        """`port` is the Dask scheduler's."""
        self._host, self._port, self._credentials = host, port, credentials
        self._settings, self._host_log = settings, host_log
        self._connection = SshConnection(host.destination)
        self._channel: paramiko.Channel | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._reconnect, name=f"host {host.name}", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Ask the worker to end. `close` waits for that."""
        self._closed.set()

    def close(self) -> None:
        self.stop()
        if self._channel:
            self._thread.join(_EXIT_SECONDS)
        self._connection.close()

    def _reconnect(self) -> None:
        pause = first_pause = self._settings.lease / 20
        while not self._closed.is_set():
            self._connection, began = SshConnection(self._host.destination), time.monotonic()
            try:
                with self._connection as connection:
                    self._serve(connection)
            except HostError as error:
                if self._closed.is_set():
                    return
                self._host_log.problem(self._host.name, str(error))
                if isinstance(error, Refused):  # a host that is still booting refuses logins too
                    self._closed.wait(_REFUSED_SECONDS)
            finally:
                self._channel = None
            lasted = time.monotonic() - began > self._settings.lease
            pause = first_pause if lasted else min(2 * pause, self._settings.lease)
            self._closed.wait(pause)

    def _serve(self, connection: SshConnection) -> None:
        host, lease = self._host, self._settings.lease
        machine = survey_host(connection, host, self._settings.software, self._settings.versions)
        worker_port: Future[int] = Future()
        with connection.time_limit(
            CONNECT_SECONDS, "opening a tunnel, which needs AllowTcpForwarding in sshd_config"
        ):
            scheduler_port = connection.forward_from_host(self._port)
            contact_port = connection.forward_to_host(lambda: worker_port.result(CONNECT_SECONDS))
            settings = {
                "name": host.name,
                "cores": min(host.cores or machine.cores, machine.cores),
                "scheduler": f"tls://{LOOPBACK}:{scheduler_port}",
                "contact": f"tls://{LOOPBACK}:{contact_port}",
                "credentials": self._credentials,
            }
            self._channel = channel = connection.start(host.command(worker_main.__name__, str(lease)))
            channel.sendall(json.dumps(settings).encode() + b"\n")
        threading.Thread(target=self._send_heartbeats, args=(channel,), daemon=True).start()

        channel.settimeout(_STARTING_SECONDS)
        last_line = ""
        try:
            for raw in channel.makefile("rb"):
                line = bytes(raw).decode(errors="replace").strip()
                channel.settimeout(lease)
                if line.startswith(worker_main.LISTENING):
                    worker_port.set_result(int(line.removeprefix(worker_main.LISTENING)))
                elif line:
                    self._host_log.log(host.name, last_line := line)
        except (OSError, EOFError):
            raise HostError(f"The link to {host.name} was silent for {lease:g} s.") from None
        cause = "" if worker_port.done() or not last_line else f": {last_line}"
        raise HostError(f"The worker on {host.name} ended, or its link closed{cause}.")

    def _send_heartbeats(self, channel: paramiko.Channel) -> None:
        """On a thread of its own, because sending can block."""
        with suppress(OSError, EOFError, paramiko.SSHException):
            while not self._closed.wait(self._settings.lease / 8):
                channel.sendall(b"\n")
            channel.shutdown_write()
