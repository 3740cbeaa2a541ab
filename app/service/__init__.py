"""Ingesting, serving and training, on top of the store."""
