"""Runs jobs on this machine's cores and GPUs."""
