"""Robust fits of the shape model to the responses."""
