"""What the ordinal, regression and survival tasks share."""
