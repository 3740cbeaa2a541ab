"""One training run: hold out, fit, report card, gate, snapshot."""
