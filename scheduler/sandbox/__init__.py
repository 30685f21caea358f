"""The processes that confine, supervise and run one job."""
