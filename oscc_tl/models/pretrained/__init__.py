"""Fetching weights, and one converter for each layout of file."""
