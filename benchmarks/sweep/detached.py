"""A sweep with no terminal. `starting.bench` starts it, already holding the sweep's lock."""

import sys

from p2p.benchmarks.sweep.starting import carry_on
from p2p.sweeps.record import Record, find

if __name__ == "__main__":
    carry_on(Record.read(find(sys.argv[1])))
