"""Predicted ratings: fold-in, predictions and intervals."""
