"""Moved to `p2p.sweeps.results`."""

from p2p.sweeps.results import is_stopping as is_stopping
from p2p.sweeps.results import mark as mark
from p2p.sweeps.results import revised as revised
