"""What each landmark's detector sees around a face."""
