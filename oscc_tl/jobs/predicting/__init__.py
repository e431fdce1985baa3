"""Scoring new images with a finished run, for `predict` and `evaluate`."""
