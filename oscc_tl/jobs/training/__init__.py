"""What `train` does, from its arguments to a finished run folder."""
