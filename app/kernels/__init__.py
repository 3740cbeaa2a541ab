"""Compiled inner loops that the models share."""
