"""Likelihoods of t given the curve, one module for each noise model."""
