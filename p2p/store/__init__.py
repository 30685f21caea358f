"""Sessions on disk: one append-only event log, and folders of artefacts."""
