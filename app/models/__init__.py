"""Fitting: training data goes in, and the arrays of a snapshot come out."""
