"""Image transforms as Keras layers. All take and give RGB from 0 to 255."""

# First, because importing Keras imports saved_layers, which needs this package's modules whole.
import keras  # noqa: F401
