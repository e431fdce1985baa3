"""Images, manifests, splits and duplicates. Nothing here imports Keras."""
