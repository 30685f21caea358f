"""Runs portable jobs on Dask workers: those that p2p starts over SSH, or those of an existing cluster.

On the controller, `cluster.py` is the scheduler, `pool.py` checks the workers and renews their leases, and
`remote_job.py` follows one job from host to host. On a worker, `service.py` runs the job with that machine's
`LocalScheduler`. An *attempt* is one run of a job on one host.
"""
