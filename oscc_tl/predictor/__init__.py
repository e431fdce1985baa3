"""From embeddings to answers: pooling, heads and ensembles, and saving and opening them."""
