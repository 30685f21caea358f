"""The console's confined jobs."""
