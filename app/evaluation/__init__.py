"""Scores on held-out data: splits, metrics, comparison, tuning and reports."""
