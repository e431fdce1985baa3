"""Unordered classes: the usual kind of answer."""
