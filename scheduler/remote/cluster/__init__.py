"""Runs portable jobs on Dask workers: those it starts over SSH, or those of an existing cluster."""
