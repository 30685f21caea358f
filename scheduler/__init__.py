"""Runs confined jobs. Knows nothing of RL.

`job.py` is the contract. `local/` gives a job cores and a GPU on this machine, `sandbox/` confines and runs
it, and `remote/` sends it to another machine, where those two take over.
"""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
"""The folder of `p2p`. Not resolved, because in a checkout this package is behind a symlink."""
