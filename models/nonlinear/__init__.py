"""Nonlinear terms: one module for each basis, and their evaluation and default prior."""
