"""Copies, overlapping fields and columns that let a split leak."""
