"""Scores, calibration and tests on arrays. Nothing here imports Keras."""
