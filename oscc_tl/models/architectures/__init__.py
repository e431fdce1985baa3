"""One file a network. None knows of weight files."""
