"""How fast training is, against Stable-Baselines3 as people usually run it, and against physics alone."""
