"""What several skills share: gaits, leaps, turns, stances and gestures."""
