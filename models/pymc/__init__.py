"""The PyMC models."""
