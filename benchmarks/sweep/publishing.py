"""Moved to `p2p.sweeps.files`."""

from p2p.sweeps.files import refresh_sweeps_of as refresh_sweeps_of
