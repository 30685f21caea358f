"""Reads and checks what a person gives, before anything is spent."""
