"""A person's own MJCF robot. `pack` infers its `Setup` once, and `env` simulates the packed robot."""
