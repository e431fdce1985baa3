"""A frozen network's vectors: computing them, keeping them, and fitting the probe on them."""
