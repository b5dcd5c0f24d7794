"""Face detectors: photo in, squares out."""
