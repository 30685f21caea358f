"""Sweeps as they are stored, and what they add up to. `p2p.bench` runs them.

Each function does what `p2p sweeps` does under the same name, from any process.
"""

from p2p.sweeps.results import Sweep, delete, restore, show, stop
from p2p.sweeps.results import list_sweeps as list

__all__ = ["Sweep", "delete", "list", "restore", "show", "stop"]
