"""Reads sentences and corrections into changes of a goal. Every word is accounted for, or it refuses."""

from p2p.reward_templates.reader.reading import Reading, correct, read
from p2p.reward_templates.reader.suggestions import examples, nearest

__all__ = ["Reading", "correct", "examples", "nearest", "read"]
