"""The reward contract, a library of terms and skills, and the built-in author."""
