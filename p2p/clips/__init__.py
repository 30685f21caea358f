"""Motion clips: reading them as the field shares them, and putting them on a robot."""
