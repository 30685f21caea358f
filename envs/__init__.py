"""Robots behind one simulator-neutral `State`, with their trajectories and videos."""
