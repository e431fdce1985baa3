"""A run as others may see it. Whatever is made for sharing is made from this, never from the run.

Only what is known to be safe passes, so that a new field, column or warning cannot leak.
"""
