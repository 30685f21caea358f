"""One of several users' views of a local scheduler."""

from p2p.scheduler.local import LocalScheduler


class Lane(LocalScheduler):
    """It has the slots and warm launchers of `shared`, but cancels and closes only the jobs given to it."""

    def __init__(self, shared: LocalScheduler) -> None:
        vars(self).update(vars(shared), _handles=[])

    def close(self) -> None:
        self._end_jobs()
