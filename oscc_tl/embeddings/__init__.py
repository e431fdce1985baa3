"""Embeddings, the vectors that a frozen encoder makes of tiles: computing and keeping them."""
