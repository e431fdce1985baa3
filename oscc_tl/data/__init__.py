"""A set of images: listing, manifest, labels, groups and splits. Nothing here imports Keras."""
