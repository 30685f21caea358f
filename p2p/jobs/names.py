"""The files that jobs leave in their folders."""

CHECKPOINT = "checkpoint.safetensors"
"""In a trial's folder, where reward code can write."""
POLICY = "policy.safetensors"
"""In an evaluation's folder: the very checkpoint that was judged, out of reward code's reach."""
TRAJECTORY = "trajectory.npz"
TENSORBOARD = "tensorboard"
VIDEO = "video.mp4"
