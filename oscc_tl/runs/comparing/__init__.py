"""Runs side by side, for `compare` and for `study`."""
