"""Runs confined jobs. Knows nothing of RL."""
