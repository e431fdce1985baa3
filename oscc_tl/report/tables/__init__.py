"""Tables for people: one `Table`, and a writer for each format."""
