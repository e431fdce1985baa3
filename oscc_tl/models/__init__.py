"""Backbones, heads, weights and freezing."""

# First, because importing Keras imports saved_layers, which needs this package's modules whole.
import keras  # noqa: F401
