"""Real sshd on loopback, with a throwaway HOME at both ends."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest

from p2p.benchmarks.cluster.hosts import SSHD, Sshd
from tests.scheduler.conftest import TESTS, make_job

needs_sshd = pytest.mark.skipif(not SSHD.exists(), reason="install openssh-server")


@contextmanager
def ssh_hosts(root, *names):
    with pytest.MonkeyPatch.context() as patch, ExitStack() as running:
        patch.setenv("HOME", str(root / "me"))
        patch.delenv("SSH_AUTH_SOCK", raising=False)
        hosts = {name: Sshd(root / name, root / "me", name) for name in names}
        for host in hosts.values():
            running.callback(host.stop)
            host.start()
        yield hosts


def portable(folder, entry, spec=None, read=(), **options):
    """entries.py travels with the job, as an input."""
    here = TESTS / "scheduler"
    job = make_job(folder, entry, spec, cores=1, **options)
    profile = replace(job.profile, read=(here, *read), env={"PYTHONPATH": str(here)})
    return replace(job, entry=f"entries:{entry}", profile=profile, portable=True)
