"""The machines that a person has added, and where a session's trials run."""
