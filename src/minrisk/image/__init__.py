"""Features of grayscale images, and face registration."""
