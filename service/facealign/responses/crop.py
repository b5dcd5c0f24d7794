"""The crop that the landmark network sees, in training and in serving."""

SIDE = 96
"""Pixels."""
MARGIN = 1.28
"""The crop's side over the side of the face's square."""
