"""Fitting the rating models."""
