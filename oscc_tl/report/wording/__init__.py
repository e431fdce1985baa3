"""Results in words. Nothing here loads Matplotlib."""
