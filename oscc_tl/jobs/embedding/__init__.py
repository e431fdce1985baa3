"""`embed`: vectors of tiles in one table, and of each larger image in a bag."""
