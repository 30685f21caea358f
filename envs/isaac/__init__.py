"""Isaac Lab 3, which runs in an interpreter of its own.

The controller imports only `backend`, `tasks` and `install`. Every other module needs Isaac Lab, and is
reached through `setup_commands` (unconfined, once per task) or `worker` (in a confined job).
"""
