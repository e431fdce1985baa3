"""The run folder and its format. Nothing here imports Keras."""
