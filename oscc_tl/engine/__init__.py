"""The two backends and the hardware under them."""

# First, because importing Keras imports saved_layers, which needs this package's modules whole.
import keras  # noqa: F401
