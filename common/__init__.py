"""Utilities for every layer: arrays, argument validation, reports, file writing and figure styles."""
