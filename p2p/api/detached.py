"""A controller with no terminal. `driving.hand_over` starts it, already holding the session's lock."""

import sys

from p2p.api.driving import local_scheduler, opened
from p2p.loop.controller import drive

if __name__ == "__main__":
    with opened(sys.argv[1]) as session, local_scheduler() as scheduler:
        drive(session, scheduler)
