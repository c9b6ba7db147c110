"""Priors on the weights and on scalar parameters."""
