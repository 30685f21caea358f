"""The parts of `corrections.steer`: reading a remark, and editing a plan by it."""
