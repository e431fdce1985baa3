"""Tiles with labels: annotations, masks, and cutting by them."""

# In place of a class: where nothing is known, and where a region was drawn without one.
UNKNOWN, UNCLASSIFIED = "*", "unclassified"
