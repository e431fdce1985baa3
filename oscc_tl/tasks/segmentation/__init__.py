"""Segmentation: the head gives each patch a class, and a picture's answer is each class's share."""
