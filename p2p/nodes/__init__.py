"""The machines that sessions train on. Each function does what `p2p nodes` does under the same name.

They work from any process, whether or not a session runs. Bad input raises `InputError`.
"""

from p2p.nodes.commands import add, check, status
from p2p.nodes.registry import Node, RunningTrial, log, remove
from p2p.nodes.registry import registered as list
from p2p.scheduler.remote.host import LOCAL

__all__ = ["LOCAL", "Node", "RunningTrial", "add", "check", "list", "log", "remove", "status"]
