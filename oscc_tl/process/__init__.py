"""What a command does to its process: the backend, threads and random generators."""
