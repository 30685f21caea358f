"""The processes that confine, supervise and run one job.

The controller starts a launcher, which forks a supervisor for each job, which forks the worker. The worker
confines itself, and then calls the job's entry with a `JobContext`.
"""
