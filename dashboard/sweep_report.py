"""Moved to `p2p.sweeps.files`."""

from p2p.sweeps.files import as_html as as_html
