"""Reads saved fits of every format version."""
