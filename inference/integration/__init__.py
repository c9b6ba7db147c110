"""Numerical integration of a low-dimensional density without MCMC. Independent of curve models and PyMC."""
