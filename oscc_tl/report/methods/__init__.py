"""Sentences of the Methods, written from what a run really did, and the works that it cites."""
