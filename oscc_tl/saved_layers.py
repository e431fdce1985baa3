"""Registers with Keras every class that a saved model can name."""
