"""Automatic model selection by evidence."""
