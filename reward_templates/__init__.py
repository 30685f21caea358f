"""The reward contract, a library of terms and behaviours, and the built-in author."""
