"""Tiles with labels: annotations, masks, and cutting by them."""
