"""Prompt to policy."""
