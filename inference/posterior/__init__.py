"""Posterior distributions, from which all summaries and predictions are computed."""
