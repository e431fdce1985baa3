"""Columns of the sheet beside the image, for every kind of answer."""
