"""Reaches hosts as the person's own `ssh` would, and installs p2p on them."""
