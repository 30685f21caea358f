"""What can be wrong with a training: for each cause, the facts that point to it and the fix to try."""

from p2p.triage_agent.causes import crashes, reward, robot, settings
from p2p.triage_agent.causes.registry import CAUSES, PROBES, TRAIN_ON

__all__ = ["CAUSES", "PROBES", "TRAIN_ON", "crashes", "reward", "robot", "settings"]
