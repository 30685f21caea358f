"""Exports of a session's best policy. They are built from checkpoints, and run no generated code."""
