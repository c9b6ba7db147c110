"""Independent fits of one model to many curves."""
