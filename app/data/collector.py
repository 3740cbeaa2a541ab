"""Tuning Python's garbage collector, which each kind of process does as it starts."""

import atexit
import gc


def collect_less_often() -> None:
    """By default it walks Numba's many objects over and over, and stalls large requests."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
