"""Hypothesis tests on normal scores, and the decision rule for a verdict."""
