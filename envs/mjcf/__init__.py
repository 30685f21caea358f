"""A person's own MJCF robot: what is inferred of it, how it is packed, and how it is simulated."""
