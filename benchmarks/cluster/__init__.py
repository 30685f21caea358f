"""Faults, dispatch overhead and queue size, on real SSH hosts that share this machine."""
