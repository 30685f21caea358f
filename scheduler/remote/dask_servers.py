"""The Dask scheduler and workers that p2p starts: on loopback, behind a certificate for one session."""

import datetime
from typing import Any

import dask.config
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import Scheduler, Security, Worker

from p2p.scheduler.remote.service import CORES

_LOOPBACK: dict[str, Any] = {"host": "127.0.0.1", "protocol": "tls", "dashboard_address": "127.0.0.1:0"}
_SETTINGS: dict[str, Any] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.work-stealing-interval": "200ms",
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.no-workers-timeout": None,
    # These would take cores from the jobs, for a dashboard that nobody sees.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.diagnostics.nvml": False,
}


def make_credentials() -> tuple[str, str]:
    """A certificate and its key, as PEM. Dask's own temporary ones fail on a host whose clock is behind."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, year = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "p2p")]), datetime.timedelta(365)
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - year, now + year
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    return (
        builder.sign(key, hashes.SHA256()).public_bytes(pem).decode(),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain).decode(),
    )


def security(certificate: str, key: str) -> Security:
    """Each end must show this very certificate."""
    roles = ("client", "scheduler", "worker")
    pairs = {
        f"tls_{role}_{part}": pem for role in roles for part, pem in (("cert", certificate), ("key", key))
    }
    return Security(require_encryption=True, tls_ca_file=certificate, **pairs)


async def start_scheduler(tls: Security) -> Scheduler:
    with dask.config.set(_SETTINGS):
        scheduler: Scheduler = await Scheduler(security=tls, port=0, dashboard=False, **_LOOPBACK)
    scheduler.http_server.stop()  # it has no TLS, and cannot be switched off
    return scheduler


async def start_worker(
    scheduler: str, tls: Security, name: str, cores: int, contact: str | None = None
) -> Worker:
    with dask.config.set(_SETTINGS):
        worker: Worker = await Worker(
            scheduler,
            security=tls,
            name=name,
            nthreads=cores,
            resources={CORES: cores},
            contact_address=contact,
            memory_limit=0,  # a supervisor watches each job's
            death_timeout=60,
            **_LOOPBACK,
        )
    worker.http_server.stop()
    return worker
