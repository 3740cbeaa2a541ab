"""Times what users call, beside peers, in one run. Start it with `scripts/benchmark`."""
