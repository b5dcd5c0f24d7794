"""Decoding, cropping and drawing."""
