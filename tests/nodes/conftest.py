import pytest

from tests.cli.conftest import cli, home  # noqa: F401 - fixtures
from tests.loop.conftest import run, serve, short_rungs  # noqa: F401
from tests.scheduler.hosts import ssh_hosts


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with ssh_hosts(tmp_path_factory.mktemp("nodes"), "a", "b") as hosts:
        yield hosts
