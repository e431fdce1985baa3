"""Copies, overlapping fields and shortcuts: what can inflate a score."""
