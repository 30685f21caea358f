"""The rules that a cluster runs by, and where it reports on its hosts."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from p2p.scheduler.remote.survey import Software, installed


@dataclass(frozen=True)
class Terms:
    software: Software = field(default_factory=Software)
    lease: float = 20.0
    """Seconds of silence after which each end gives the other up."""
    patience: float | None = 300.0
    """Seconds that jobs wait while no host can be used. With None they wait for good."""
    confined: bool = False
    """Use no host that cannot keep jobs away from its files."""
    needs: str = ""
    """Use only hosts on which `survey.installed` finds the same of this as it does here."""

    @cached_property
    def versions(self) -> dict[str, str]:
        """As they were when first asked for: later edits are not in the running controller."""
        return self.software.versions()

    @cached_property
    def needed(self) -> dict[str, str]:
        return installed(self.needs)


class Journal:
    """Thread-safe. `notice` hears of each change once. `log` gets a host's name and every line about it."""

    def __init__(
        self,
        notice: Callable[[str], None] = lambda message: None,
        log: Callable[[str, str], None] = lambda host, line: None,
    ) -> None:
        self.notice, self.log = notice, log
        self.troubles: dict[str, str] = {}
        """Why each host that is out cannot be used."""
        self._lock = threading.Lock()

    def trouble(self, host: str, message: str) -> None:
        with self._lock:
            before, self.troubles = self.troubles.get(host), self.troubles | {host: message}
        if message != before:
            self.log(host, message)
        if before is None:
            self.notice(f"No job goes to {host} for now. {message}")

    def working(self, host: str, cores: int) -> None:
        with self._lock:
            was_out = host in self.troubles
            self.troubles = {name: message for name, message in self.troubles.items() if name != host}
        self.log(host, f"Ready for jobs, with {cores} core{'s' * (cores != 1)}.")
        if was_out:
            self.notice(f"{host} is back.")
