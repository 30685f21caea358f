"""Moved to `p2p.sweeps.rates`."""

from p2p.sweeps.rates import OUTCOMES as OUTCOMES
from p2p.sweeps.rates import PASSES as PASSES
from p2p.sweeps.rates import RATE_NAMES as RATE_NAMES
from p2p.sweeps.rates import Grouping as Grouping
from p2p.sweeps.rates import Row as Row
from p2p.sweeps.rates import tallies as tallies
from p2p.sweeps.rates import tally as tally
