"""Dealing a set into splits or folds, with every patient on one side."""
