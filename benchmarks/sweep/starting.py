"""Moved to `p2p.benchmarks.sweep.bench`."""

from p2p.benchmarks.sweep.bench import bench as bench
