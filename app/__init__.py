"""Predilect: a self-hosted recommendation service."""
