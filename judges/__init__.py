"""Criteria, and the judges that score trajectories against them."""
