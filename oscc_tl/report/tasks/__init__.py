"""Each task's own tables, figures and Methods."""
