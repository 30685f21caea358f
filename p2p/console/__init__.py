"""The rollout console: a person takes over from a live policy, and saves and reviews the episode.

`live` runs a `takeover.Console` in real time, by the commands in `messages`. Its actions come from `policies`
or `openpi`, whose observations `key_mapping` builds, and its pictures from `jobs`, by way of `clients`.
`saved_episodes` keeps what the person did.
An `episode` is simulated, or is a `robot_episode`, which speaks `robot_protocol` to a `robot_server`.
"""
