"""Survival as a kind of answer."""
