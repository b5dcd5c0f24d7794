"""The 68-point scheme, the shape model and the geometry they need."""
