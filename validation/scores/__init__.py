"""Transforms of draws to normal scores."""
