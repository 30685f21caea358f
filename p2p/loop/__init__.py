"""The loop from intent to verified policy. Every step skips what the log shows to be done."""
