"""What `doctor` runs in a process of its own, so that it can read the log and outlive a crash."""
