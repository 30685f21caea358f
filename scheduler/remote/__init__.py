"""Runs jobs on other machines, through SSH and Dask."""
