"""Moved to `p2p.sweeps.rates`."""

from p2p.sweeps.rates import GROUPINGS as GROUPINGS
from p2p.sweeps.rates import Comparison as Comparison
from p2p.sweeps.rates import compare as compare
