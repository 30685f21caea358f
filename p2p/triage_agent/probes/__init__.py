"""Triage's probes, with the causes that they confirm and the fixes for those.

Every module here is loaded, so a new probe touches one file. The controller imports them too: keep torch
and MuJoCo out of their top level.
"""

from importlib import import_module
from pkgutil import iter_modules

from p2p.triage_agent.probes.registry import CAUSES, FIXES, PROBES

__all__ = ["CAUSES", "FIXES", "PROBES"]

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
