"""How often the judges are right, on rollouts whose truth is known by construction."""
