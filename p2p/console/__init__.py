"""The rollout console: a person takes over from a live policy, and saves and reviews the episode."""
