"""Fit objects, their read-outs, summaries and diagnostics."""
