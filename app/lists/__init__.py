"""Lists of items: what may appear, in which order, and why."""
