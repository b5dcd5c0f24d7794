"""Training of the landmark network and the face detector."""
