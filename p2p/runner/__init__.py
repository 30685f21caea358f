"""A session at work: its log joined to its workers, for the loop, triage and the console to act through."""
