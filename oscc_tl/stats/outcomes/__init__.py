"""Scores and fits for answers that are not classes: grades, numbers and survival."""
