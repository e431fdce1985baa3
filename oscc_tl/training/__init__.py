"""The linear probe, and the feeds, losses and callbacks of attention and fine-tuning."""

# First, because importing Keras imports saved_layers, which needs this package's modules whole.
import keras  # noqa: F401
