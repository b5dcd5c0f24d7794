"""The versioned model store."""
