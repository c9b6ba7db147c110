"""Sampling, and its diagnostics."""
