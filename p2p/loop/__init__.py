"""The loop: `steps.py` says what comes next, and `driver.py` performs it."""
