"""PPO on a batched simulator. Apart from `presets`, this runs in workers."""
