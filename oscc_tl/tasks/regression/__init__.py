"""Regression: a number, such as the depth of invasion. The head gives it in standard deviations."""
