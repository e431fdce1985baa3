"""One file's pixels: readers, slides, tissue, regions and the tiler."""
