"""Figures and pages, made from a run folder alone. Nothing here imports Keras."""
