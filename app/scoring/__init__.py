"""From a snapshot and a history to predictions and lists."""
