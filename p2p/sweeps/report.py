"""Moved to `p2p.sweeps.results`."""

from p2p.sweeps.results import Brief as Brief
from p2p.sweeps.results import Sweep as Sweep
