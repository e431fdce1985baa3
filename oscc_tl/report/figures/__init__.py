"""The figures of a run, each as wide as a journal's column."""
