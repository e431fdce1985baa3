"""Brings what an earlier format stored up to today's, in memory."""
