"""Triage: facts, ranked hypotheses, a probe, a correction. The loop retrains, and brings back the result."""
