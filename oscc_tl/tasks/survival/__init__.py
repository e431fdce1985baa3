"""Survival: the time to an event, which is censored for those who have not had it."""
