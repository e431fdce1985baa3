"""What the user types and reads: flags, messages, progress and errors."""
