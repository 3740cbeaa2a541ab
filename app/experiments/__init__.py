"""The commands `evaluate` and `tune`, and their reports."""
