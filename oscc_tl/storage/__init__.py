"""Files on disk: safe writes, CSV tables, and scratch space."""
