"""Ordinal classification: grades. The head has a logit for being above each cut between them."""
