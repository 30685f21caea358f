"""Runs a suite of intents over seeds, models and budgets. `p2p.sweeps` holds what is stored."""
