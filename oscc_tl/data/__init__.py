"""A set of images or bags: listing, sheet, labels, groups and splits. It needs no Keras."""
