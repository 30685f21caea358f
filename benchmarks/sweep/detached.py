"""A sweep with no terminal. `driving.take_up` starts it, already holding the sweep's lock."""

import sys

from p2p.benchmarks.sweep.driving import carry_on
from p2p.errors import InputError, as_machine_errors
from p2p.sweeps.record import Record, find

if __name__ == "__main__":
    try:
        with as_machine_errors():
            carry_on(Record.read(find(sys.argv[1])))
    except InputError as error:
        sys.exit(f"Error: {error}")
