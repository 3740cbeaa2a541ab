"""The textbook rating models, for comparison with the default."""
