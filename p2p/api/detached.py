"""A controller with no terminal. `controller.hand_over` starts it, already holding the session's lock."""

import sys

from p2p.api.controller import drive_on, local_scheduler, opened
from p2p.errors import InputError, as_machine_errors
from p2p.store.events import Stopped

if __name__ == "__main__":
    try:
        with opened(sys.argv[1]) as session:
            try:
                with as_machine_errors():
                    scheduler = local_scheduler()
            except InputError as error:  # nobody reads its output, so the session must say why
                session.emit(Stopped(status="failed", reason=str(error)))
                raise
            with scheduler as local:
                drive_on(session, local)
    except InputError as error:
        sys.exit(f"Error: {error}")
